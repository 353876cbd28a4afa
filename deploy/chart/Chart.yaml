apiVersion: v2
name: perdure
description: Kubernetes controllers as durable Temporal workflows
type: application
version: 0.1.0
appVersion: 0.1.0
