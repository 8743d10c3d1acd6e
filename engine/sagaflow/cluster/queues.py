"""Task queue names. They derive from the store and the key, so two users of one cluster never share one."""

from sagaflow.domain.settings import Settings
from sagaflow.store import Store


def host_queue(store: Store) -> str:
    """For workflows, and for all that needs this machine's files."""
    return f"sagaflow-host-{store.meta('host')}"


def model_queue(store: Store, settings: Settings) -> str:
    """For model calls, where several machines can share them; else empty."""
    return f"sagaflow-models-{store.meta('key')}" if settings.temporal.external and settings.blobs.url else ""
