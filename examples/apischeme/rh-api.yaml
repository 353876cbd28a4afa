apiVersion: cloudingress.managed.openshift.io/v1alpha1
kind: APIScheme
metadata:
  name: rh-api
  namespace: openshift-cloud-ingress-operator
spec:
  managementAPIServerIngress:
    enabled: true
    dnsName: rh-api
    allowedCIDRBlocks:
      - 198.51.100.0/24
      - 203.0.113.7/32
