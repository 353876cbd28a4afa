"""Talks to Kubernetes: credentials, requests, and the watched cache."""
