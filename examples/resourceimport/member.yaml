# What the imports of leader.yaml need in the member. Antrea itself creates this Tier; the lab has no Antrea.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: crd.antrea.io/v1beta1
kind: Tier
metadata:
  name: securityops
spec:
  priority: 100
