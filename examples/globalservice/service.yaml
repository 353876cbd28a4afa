apiVersion: v1
kind: Service
metadata:
  name: catalog
  namespace: default
  annotations:
    networking.alibaba.com/global-service: "true"
spec:
  selector:
    app: catalog
  ports:
    - name: http
      port: 80
      targetPort: 8080
