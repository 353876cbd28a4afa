apiVersion: networking.kubeslice.io/v1beta1
kind: ServiceExport
metadata:
  name: orders
  namespace: bakery
spec:
  slice: amber
  selector:
    matchLabels:
      app: orders
  ports:
    - name: http
      containerPort: 8000
  aliases:
    - orders.bakery.example
