# Sesame and Envoy in the namespace "ingress", behind an AWS network load balancer.
apiVersion: operator.projectsesame.io/v1alpha1
kind: Sesame
metadata:
  name: ingress
  namespace: default
spec:
  replicas: 2
  ingressClassName: public
  namespace:
    name: ingress
    removeOnDeletion: true
  networkPublishing:
    envoy:
      loadBalancer:
        providerParameters:
          type: AWS
          aws:
            type: NLB
