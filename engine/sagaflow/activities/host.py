"""What the activities of one worker share."""

import asyncio
import json
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from sagaflow.activities.attempts import Attempts
from sagaflow.activities.conversations import Conversations
from sagaflow.cluster.sealing import Seal
from sagaflow.delivery.notifications import announce
from sagaflow.domain.errors import WorkspaceError
from sagaflow.domain.settings import Settings
from sagaflow.domain.spec import RunSpec
from sagaflow.store import Store
from sagaflow.store.blobs import Blobs

if TYPE_CHECKING:
    from sagaflow.workspace.workspaces import Workspaces


class Host:
    def __init__(self, store: Store, settings: Settings, seal: Seal, blobs: Blobs) -> None:
        self.store = store
        self.paths = store.paths
        self.settings = settings
        self.blobs = blobs
        self.conversations = Conversations(blobs, seal)
        self.attempts = Attempts(store)
        self.spec = lru_cache(256)(self._spec)
        self.workspaces = lru_cache(256)(self._workspaces)
        self._changed = asyncio.Event()

    def _workspaces(self, run_id: str) -> "Workspaces":
        from sagaflow.workspace.workspaces import Workspaces

        spec = self.spec(run_id)
        if spec.snapshot is None:
            raise WorkspaceError("This run has no copy of the project.")
        return Workspaces(self.paths, run_id, spec.snapshot, spec.launcher, spec.allow_network)

    def changed(self) -> None:
        """Wake the activities that wait on the store, and deliver what is new in the inbox."""
        self._changed.set()
        self._changed = asyncio.Event()
        with suppress(OSError):  # it stays undelivered, and the next call tries again
            self.store.inbox.deliver()
        announce(self.store)

    async def next_change(self) -> None:
        await self._changed.wait()

    def _spec(self, run_id: str) -> RunSpec:
        return RunSpec.model_validate(json.loads(self.store.runs.spec(run_id)))
