"""Deterministic code only: the run, the agent loop and the saga.

Runs in flight replay against this code after an upgrade. A change to the order or the names of the activities,
timers and children that it starts needs `workflow.patched`; the replay test tells when.
"""
