"""Activities on a run's workspaces: the skill's own calls, and the apply."""

import inspect
import time
from dataclasses import replace

from pydantic_core import to_json
from temporalio import activity

from sagaflow.activities.attempts import Progress, in_thread
from sagaflow.activities.host import Host
from sagaflow.activities.messages import WorkspaceJob
from sagaflow.domain.errors import ApplyConflict, WorkspaceError
from sagaflow.domain.records import AuditEntry
from sagaflow.domain.text import plain
from sagaflow.workspace.apply import apply_run
from sagaflow.workspace.control import Control
from sagaflow.workspace.sandbox import sandbox_problem


class Project:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn
    async def use_workspace(self, job: WorkspaceJob) -> str:
        """Returns the result as JSON; empty for a command that has no sandbox and no approval."""
        async with self._host.attempts.only(job.run, job.key) as progress:
            control = control_for(progress)

            def call() -> str:
                if job.method == "run_command" and not job.approved and sandbox_problem(self._host.paths):
                    return ""
                method = getattr(self._host.workspaces(job.run), job.method)
                offered = {"key": job.key, "control": control, "sandboxed": not job.approved}
                wanted = inspect.signature(method).parameters
                result = method(**job.arguments, **{name: value for name, value in offered.items() if name in wanted})
                return to_json(result).decode()

            return await in_thread(call, control.cancel)

    @activity.defn
    async def has_own_work(self, run_id: str, fork: str) -> bool:
        return self._host.workspaces(run_id).has_own_work(fork)

    @activity.defn
    async def apply(self, run_id: str, key: str, why: str) -> str:
        """Returns why nothing could be applied; empty once all is."""
        host, snapshot = self._host, self._host.spec(run_id).snapshot
        assert snapshot
        async with host.attempts.only(run_id, key):
            intent = AuditEntry(key, "intent", "apply", "engine", time.time(), why, kind="pivot")
            host.store.audit.append(run_id, intent)

            def apply_and_record() -> str:
                """One piece of work, so that a run which is terminated meanwhile still knows what it changed."""
                try:
                    changes = apply_run(host.paths, run_id, snapshot, key)
                except (ApplyConflict, WorkspaceError) as error:
                    host.store.audit.append(run_id, replace(intent, event="refused", at=time.time(), detail=str(error)))
                    return str(error)
                files = plain(", ".join(change.path for change in changes))
                host.store.audit.append(run_id, replace(intent, event="done", at=time.time(), detail=files))
                host.store.runs.set_changes(run_id, "applied")
                return ""

            return await in_thread(apply_and_record)


def control_for(progress: Progress) -> Control:
    progress.add("")
    return Control(on_output=progress.add)
