"""Real etcd, Kubernetes and Temporal servers on loopback, for tests, the demo and development."""

from perdure.lab.audit import Audit, Request
from perdure.lab.cluster import Cluster
from perdure.lab.errors import ApiError, LabError
from perdure.lab.lab import Lab
from perdure.lab.process import Process

__all__ = ["ApiError", "Audit", "Cluster", "Lab", "LabError", "Process", "Request"]
