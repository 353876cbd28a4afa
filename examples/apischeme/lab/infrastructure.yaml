# For the lab only: on OpenShift the installer writes this object. Its status takes a second command:
#   kubectl apply -f infrastructure.yaml
#   kubectl apply -f infrastructure.yaml --server-side --subresource=status
apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata:
  name: cluster
spec: {}
status:
  apiServerURL: https://api.blue.fleet.example:6443
  platformStatus:
    type: AWS
    aws:
      region: us-east-1
