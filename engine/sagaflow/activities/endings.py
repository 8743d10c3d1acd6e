"""Saves a run's work and its report, and ends it."""

import logging

from temporalio import activity

from sagaflow.activities.attempts import in_thread
from sagaflow.activities.host import Host
from sagaflow.activities.messages import Ending
from sagaflow.domain.errors import WorkspaceError
from sagaflow.domain.paths import write_atomically
from sagaflow.domain.records import Status
from sagaflow.store.report import give_up, write_result


class Endings:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._store = host.store

    @activity.defn
    async def present(self, run_id: str, ending: Ending) -> bool:
        """Write the patch and the report, so that a person can judge them. Returns whether there is a patch."""
        async with self._host.attempts.only(run_id, "end"):
            changed = await self._save_patch(run_id)
            self._write(run_id, ending)
            return changed

    @activity.defn
    async def close_run(self, run_id: str, ending: Ending) -> None:
        if not self._store.runs.has_ended(run_id):
            async with self._host.attempts.only(run_id, "end"):
                await self._host.attempts.stop_all(run_id)
                await self._salvage_patch(run_id)
                self._write(run_id, ending)
                self._store.close_run(run_id, ending.status, ending.reason)
        self._host.changed()

    async def abandon(self, run_id: str, status: Status, reason: str) -> None:
        """End a run whose workflow is gone. Its locks are freed only once none of its steps is running."""
        await self._host.attempts.stop_all(run_id)
        await self._salvage_patch(run_id)
        await self._host.attempts.stop_all(run_id)
        give_up(self._store, run_id, status, reason)
        self._host.changed()

    async def _salvage_patch(self, run_id: str) -> None:
        try:
            await self._save_patch(run_id)
        except WorkspaceError:
            # The run must still end. Its folders stay, since clean-up saves the patch before it removes them.
            logging.exception("Could not save the patch of %s", run_id)

    async def _save_patch(self, run_id: str) -> bool:
        if self._host.spec(run_id).snapshot is None:
            return False
        changed = await in_thread(self._host.workspaces(run_id).save_patch)
        if changed and not self._store.runs.get(run_id).changes:
            self._store.runs.set_changes(run_id, "kept")
        return changed

    def _write(self, run_id: str, ending: Ending) -> None:
        if ending.data:
            write_atomically(self._host.paths.run_folder(run_id) / "result.json", ending.data.encode())
        write_result(self._store, run_id, ending.status, ending.reason, ending.outcome, ending.summary, ending.report)
