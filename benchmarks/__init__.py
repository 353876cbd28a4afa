"""Benchmarks, each in a lab of its own. Run them with `make bench`."""
