"""Particular kinds and their models, in a module for each project."""
