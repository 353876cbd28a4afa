apiVersion: examples.perdure.io/v1
kind: Tenant
metadata: {name: acme}
spec: {group: acme-developers}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: acme}
data: {GREETING: Hello}
---
apiVersion: examples.perdure.io/v1
kind: App
metadata: {name: shop, namespace: acme}
spec: {tenant: acme, config: settings, version: "1.0"}
