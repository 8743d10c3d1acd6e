"""Reaches the model through the user's own `claude` binary, one message at a time."""

from sagaflow.transports.claude.transport import ClaudeTransport

__all__ = ["ClaudeTransport"]
