"""Kubernetes objects as data and as models. Nothing here does I/O."""
