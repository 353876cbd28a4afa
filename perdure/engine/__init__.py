"""Runs a controller's steps against its clusters: in rehearsal, in preview, and for real."""
