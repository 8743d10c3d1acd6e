"""How the launcher's API key reaches a worker that has outlived the launcher's shell.

Keys are kept by endpoint, in a file that only the user can read. A run names its endpoint, so a launch
against another gateway never redirects a run in flight, while a new key for the same endpoint mends it.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sagaflow.domain.paths import Paths, write_atomically


@dataclass(frozen=True)
class Credentials:
    base_url: str = field(default="", repr=False)
    api_key: str = field(default="", repr=False)
    auth_token: str = field(default="", repr=False)
    claude_binary: str = ""
    claude_environment: dict[str, str] = field(default_factory=dict, repr=False)
    """The launcher's PATH and `CLAUDE_*` variables, for `claude -p`."""

    @classmethod
    def from_environment(cls) -> "Credentials":
        import shutil

        binary = shutil.which("claude")
        wanted = ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "PATH")
        return cls(
            base_url=os.environ.get("ANTHROPIC_BASE_URL", "").strip(),
            api_key=os.environ.get("ANTHROPIC_API_KEY", "").strip(),
            auth_token=os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip(),
            claude_binary=os.path.abspath(binary) if binary else "",
            claude_environment={name: os.environ[name] for name in wanted if binary and name in os.environ},
        )

    @property
    def has_key(self) -> bool:
        return bool(self.api_key or self.auth_token)

    def serve(self, transport: str) -> bool:
        return bool(self.claude_binary) if transport == "claude" else self.has_key

    def endpoint(self, transport: str) -> str:
        """A name for where calls go. It is a hash, since a URL can hold a password."""
        account = self.claude_environment.get("CLAUDE_CONFIG_DIR", "") if transport == "claude" else ""
        return f"{transport}-{_digest([self.base_url, account])}"

    @property
    def fingerprint(self) -> str:
        """Changes when the credentials do, and reveals nothing of them."""
        token = self.claude_environment.get("CLAUDE_CODE_OAUTH_TOKEN", "")
        return _digest([self.base_url, self.api_key, self.auth_token, self.claude_binary, token])

    def redact(self, text: str) -> str:
        for secret in (
            self.api_key,
            self.auth_token,
            self.claude_environment.get("CLAUDE_CODE_OAUTH_TOKEN", ""),
        ):
            # A gateway's placeholder key, such as "x", is no secret and would garble every message.
            if len(secret) >= 12:
                text = text.replace(secret, "[redacted]")
        return text


def remember(paths: Paths, credentials: Credentials, transport: str) -> str:
    """Keep the credentials for the worker, and return their endpoint. A shell with no key erases none."""
    endpoint = credentials.endpoint(transport)
    file = _file(paths, endpoint)
    if not file.exists() or (credentials.serve(transport) and recall(paths, endpoint) != credentials):
        write_atomically(file, json.dumps(asdict(credentials)).encode())
    return endpoint


def recall(paths: Paths, endpoint: str) -> Credentials:
    try:
        return Credentials(**json.loads(_file(paths, endpoint).read_bytes()))
    except (FileNotFoundError, ValueError):
        return Credentials()


def _file(paths: Paths, endpoint: str) -> Path:
    return paths.data / "credentials" / f"{endpoint}.json"


def _digest(parts: list[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
