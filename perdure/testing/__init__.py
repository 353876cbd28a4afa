"""Helpers for testing controllers. The pytest fixtures `lab` and `cluster` come with the package."""

from perdure.testing.waiting import consistently, eventually

__all__ = ["consistently", "eventually"]
