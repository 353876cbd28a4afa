apiVersion: examples.perdure.io/v1
kind: Database
metadata: {name: orders, namespace: default}
spec:
  connectionLimit: 10
