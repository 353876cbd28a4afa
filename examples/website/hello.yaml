apiVersion: examples.perdure.io/v1
kind: Website
metadata: {name: hello, namespace: default}
spec:
  html: <h1>Hello</h1>
  public: true
