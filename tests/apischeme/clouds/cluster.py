"""The cluster that the provider tests pretend to run in."""

from activities.apischeme.cloud import Platform

AWS = Platform("AWS", "blue.fleet.example", "us-east-1")
GCP = Platform("GCP", "blue.fleet.example", "us-east1", "fleet", "inner", "outer")
NAME = "rh-api.blue.fleet.example."
UID = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"


def service(*ingress):
    return {"metadata": {"uid": UID}, "status": {"loadBalancer": {"ingress": list(ingress)} if ingress else {}}}


def wanted():
    return True
