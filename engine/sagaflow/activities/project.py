"""Activities on a run's workspaces: the agents' tools, the skill's own calls, and the apply."""

import inspect
import time
from dataclasses import replace

from pydantic_core import to_json
from temporalio import activity

from sagaflow.activities.attempts import Progress, in_thread
from sagaflow.activities.host import Host
from sagaflow.activities.messages import ToolDone, ToolJob, WorkspaceJob
from sagaflow.domain.conversation import tool_result
from sagaflow.domain.errors import ApplyConflict, WorkspaceError
from sagaflow.domain.permissions import refusal
from sagaflow.domain.project import ToolOutput
from sagaflow.domain.records import AuditEntry
from sagaflow.domain.text import head_and_tail, plain
from sagaflow.workspace.apply import apply_run
from sagaflow.workspace.control import Control
from sagaflow.workspace.sandbox import sandbox_problem

_PREVIEW_CHARACTERS = 500


class Project:
    def __init__(self, host: Host) -> None:
        self._host = host

    @activity.defn
    async def call_tool(self, job: ToolJob) -> ToolDone:
        host = self._host
        async with host.attempts.only(job.run, job.key) as progress:
            blocks = await host.conversations.last_message(job.run, job.reply)
            use = next(block for block in blocks if block["type"] == "tool_use" and block["id"] == job.call_id)
            tool, arguments = use["name"], use["input"] if isinstance(use["input"], dict) else {}
            snapshot, control = host.spec(job.run).snapshot, _control(progress)

            def call() -> ToolOutput | None:
                if refused := refusal(job.rules, tool, arguments, snapshot.root if snapshot else ""):
                    return ToolOutput(refused, is_error=True)
                if tool == "Bash" and not job.approved and sandbox_problem(host.paths):
                    return None
                return host.workspaces(job.run).call_tool(
                    job.workspace, job.key, tool, arguments, control, sandboxed=not job.approved, readable=job.readable
                )

            if (output := await in_thread(call, control.cancel)) is None:
                return ToolDone(unsandboxed=str(arguments.get("command")) or " ")
            block = await host.conversations.refer_to(job.run, tool_result(job.call_id, output.text, output.is_error))
            preview = plain(head_and_tail(output.text, _PREVIEW_CHARACTERS))
            return ToolDone(block=block, preview=preview, is_error=output.is_error)

    @activity.defn
    async def use_workspace(self, job: WorkspaceJob) -> str:
        """Returns the result as JSON; empty for a command that has no sandbox and no approval."""
        async with self._host.attempts.only(job.run, job.key) as progress:
            control = _control(progress)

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


def _control(progress: Progress) -> Control:
    progress.add("")
    return Control(on_output=progress.add)
