"""Helpers that know nothing of Kubernetes' API or of Temporal."""
