"""The supervisor, the embedded Temporal server and the worker."""
