"""Temporal's client side: connecting, signalling, listing and replaying."""
