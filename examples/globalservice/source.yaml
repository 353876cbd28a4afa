# In a real cluster, Hybridnet's manager writes this from an EndpointSlice of the cluster "east".
apiVersion: multicluster.alibaba.com/v1
kind: RemoteEndpointSlice
metadata:
  name: catalog-east
  labels:
    kubernetes.io/service-name: catalog
    endpointslice.kubernetes.io/managed-by: remote-endpointslice.hybridnet
    networking.alibaba.com/remote-cluster: east
spec:
  remoteService:
    cluster: east
    namespace: default
    name: catalog
  addressType: IPv4
  ports:
    - name: http
      port: 8080
  endpoints:
    - addresses: [10.20.0.11]
      conditions:
        ready: true
      topology:
        topology.kubernetes.io/zone: east-a
