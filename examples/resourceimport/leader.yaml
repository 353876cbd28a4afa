# What Antrea's leader publishes. Apply this to the leader.
apiVersion: v1
kind: Namespace
metadata:
  name: antrea-multicluster
---
apiVersion: multicluster.crd.antrea.io/v1alpha1
kind: ResourceImport
metadata:
  name: shop-checkout-service
  namespace: antrea-multicluster
spec:
  kind: ServiceImport
  namespace: shop
  name: checkout
  serviceImport:
    spec:
      type: ClusterSetIP
      ports:
        - {name: http, port: 80, protocol: TCP}
---
apiVersion: multicluster.crd.antrea.io/v1alpha1
kind: ResourceImport
metadata:
  name: shop-checkout-endpoints
  namespace: antrea-multicluster
spec:
  kind: Endpoints
  namespace: shop
  name: checkout
  endpoints:
    subsets:
      - addresses: [{ip: 10.20.0.15}]
        ports:
          - {name: http, port: 80, protocol: TCP}
---
apiVersion: multicluster.crd.antrea.io/v1alpha1
kind: ResourceImport
metadata:
  name: isolate-payments-antreaclusternetworkpolicy
  namespace: antrea-multicluster
spec:
  kind: AntreaClusterNetworkPolicy
  name: isolate-payments
  clusternetworkpolicy:
    tier: securityops
    priority: 10
    appliedTo:
      - namespaceSelector: {matchLabels: {team: payments}}
    ingress:
      - name: drop-sandboxes
        action: Drop
        from:
          - namespaceSelector: {matchLabels: {stage: sandbox}}
---
apiVersion: multicluster.crd.antrea.io/v1alpha1
kind: ResourceImport
metadata:
  name: west-clusterinfo
  namespace: antrea-multicluster
spec:
  kind: ClusterInfo
  name: west
  clusterinfo:
    clusterID: west
    serviceCIDR: 10.20.0.0/16
    gatewayInfos: [{gatewayIP: 192.0.2.20}]
