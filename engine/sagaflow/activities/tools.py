"""An agent's tool call on the project.

Most take milliseconds, and a local activity costs a fraction of an ordinary one. So each starts in a local activity,
and only one that is still running after a moment is handed to an ordinary activity, which heartbeats and can be
cancelled. A call is idempotent under its key, so it does no harm if a crash erases the workflow task that started it.
"""

import asyncio

from temporalio import activity

from sagaflow.activities.attempts import Progress, in_thread, to_the_end
from sagaflow.activities.host import Host
from sagaflow.activities.messages import ToolDone, ToolJob, Update
from sagaflow.activities.project import control_for
from sagaflow.activities.records import Records
from sagaflow.domain.conversation import tool_result
from sagaflow.domain.permissions import refusal
from sagaflow.domain.project import ToolOutput
from sagaflow.domain.text import head_and_tail, plain
from sagaflow.workspace.sandbox import sandbox_problem

_QUICK_SECONDS = 0.75
_PREVIEW_CHARACTERS = 500


class Tools:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._calls: dict[str, tuple[asyncio.Task[ToolDone], Progress]] = {}

    @activity.defn
    async def start_tool(self, update: Update, job: ToolJob) -> ToolDone:
        if await Records(self._host).record(update):
            return ToolDone(unfinished="paused")
        call, _ = self._under_way(job)
        await asyncio.wait([call], timeout=_QUICK_SECONDS)
        # A failure is left to the ordinary activity too, where its retries show.
        succeeded = call.done() and not call.cancelled() and not call.exception()
        return call.result() if succeeded else ToolDone(unfinished="running")

    @activity.defn
    async def finish_tool(self, job: ToolJob) -> ToolDone:
        await self._host.attempts.stop(job.run, f"{job.key}:watch")
        call, progress = self._under_way(job)
        async with self._host.attempts.only(job.run, f"{job.key}:watch", progress=progress):
            return await to_the_end(call, call.cancel)

    @activity.defn
    async def stop_tool(self, job: ToolJob) -> None:
        await self._host.attempts.stop(job.run, job.key)

    def _under_way(self, job: ToolJob) -> tuple[asyncio.Task[ToolDone], Progress]:
        if job.key not in self._calls:
            progress = Progress()
            self._calls[job.key] = asyncio.create_task(self._call(job, progress)), progress
            self._calls[job.key][0].add_done_callback(lambda _: self._calls.pop(job.key))
        return self._calls[job.key]

    async def _call(self, job: ToolJob, progress: Progress) -> ToolDone:
        host = self._host
        async with host.attempts.alone(job.run, job.key):
            blocks = await host.conversations.last_message(job.run, job.reply)
            use = next(block for block in blocks if block["type"] == "tool_use" and block["id"] == job.call_id)
            tool, arguments = use["name"], use["input"] if isinstance(use["input"], dict) else {}
            snapshot, control = host.spec(job.run).snapshot, control_for(progress)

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
