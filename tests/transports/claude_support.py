"""The real `claude` binary, as its maker bundles it."""

from importlib.util import find_spec
from pathlib import Path

from sagaflow.domain.credentials import Credentials


def claude_binary():
    return Path(find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"


def claude_credentials(model):
    return Credentials(model.url, model.api_key, claude_binary=str(claude_binary()))
