# What KubeSlice and a kubelet provide in a real cluster. Apply it a second time for the statuses:
#   kubectl apply --server-side --subresource=status -f stand-ins.yaml
apiVersion: networking.kubeslice.io/v1beta1
kind: Slice
metadata:
  name: amber
  namespace: kubeslice-system
status:
  applicationNamespaces: [bakery]
  appPods:
    - {podName: orders-0, podNamespace: bakery, nsmIp: 10.7.0.10}
    - {podName: orders-1, podNamespace: bakery, nsmIp: 10.7.0.11}
    - {podName: amber-istio-ingressgateway-0, podNamespace: kubeslice-system, nsmIp: 10.7.0.2}
  sliceConfig:
    sliceId: amber
    sliceDisplayName: amber
    sliceType: Application
    sliceSubnet: 10.7.0.0/16
    sliceIpam: {sliceIpamType: Local}
    qosProfileDetails: {}
    externalGatewayConfig:
      ingress: {enabled: false} # true publishes the gateway, and programs Istio
---
apiVersion: v1
kind: Pod
metadata:
  name: orders-0
  namespace: bakery
  labels: {app: orders}
spec:
  containers:
    - {name: orders, image: orders}
status:
  phase: Running
  podIP: 172.20.0.10
---
apiVersion: v1
kind: Pod
metadata:
  name: orders-1
  namespace: bakery
  labels: {app: orders}
spec:
  containers:
    - {name: orders, image: orders}
status:
  phase: Running
  podIP: 172.20.0.11
