"""A stand-in for a node, on which pods run as plain processes."""

from perdure.lab.node.kubelet import Kubelet
from perdure.lab.node.pods import Image, Pod

__all__ = ["Image", "Kubelet", "Pod"]
