# OpenShift has both already.
apiVersion: v1
kind: Namespace
metadata:
  name: openshift-cloud-ingress-operator
---
apiVersion: v1
kind: Namespace
metadata:
  name: openshift-kube-apiserver
