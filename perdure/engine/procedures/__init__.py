"""Runs procedures.

A run goes from one record to the next by a function that changes nothing, `progress.next_record`. The leader calls it
to learn whether a run is worth waking, and the run's activities call it and store what it gives.
"""
