"""Temporal activities: thin wrappers round the store, the transports, the workspaces and the steps."""
