# The worker's namespaces: KubeSlice's own, and the application's.
apiVersion: v1
kind: Namespace
metadata:
  name: kubeslice-system
---
apiVersion: v1
kind: Namespace
metadata:
  name: bakery
