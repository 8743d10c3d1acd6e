"""Keeps the store and Temporal in agreement: it starts queued runs, and follows each one until it is tidied away."""

import asyncio
import importlib
import logging
import sys
from contextlib import suppress

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import TerminatedError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from sagaflow.activities.endings import Endings
from sagaflow.activities.host import Host
from sagaflow.authoring.references import require
from sagaflow.cluster.queues import host_queue
from sagaflow.domain.records import Hold, Status
from sagaflow.store.report import TERMINATED
from sagaflow.workflows.calls import TASK_TIMEOUT
from sagaflow.workflows.run import RunStart, RunWorkflow

BROKEN = "The skill's code is broken: "
_OTHER_PYTHON = "Install that there, or run `sagaflow worker restart` from an installation that has it."
_NOT_DETERMINISTIC = (
    "it took another path when it was replayed, so it is not deterministic. "
    "Move whatever reads the clock, random numbers, files, the environment or the network into a @step."
)


class Keeper:
    def __init__(self, host: Host, client: Client) -> None:
        self._host = host
        self._store = host.store
        self._client = client
        self._queue = host_queue(host.store)
        self._followed: dict[str, asyncio.Task[None]] = {}

    def follow_new_runs(self) -> None:
        for run_id in self._store.runs.untidy():
            if run_id not in self._followed:
                self._followed[run_id] = asyncio.create_task(self._follow(run_id))

    async def load_skill(self, run_id: str) -> str:
        """A slow import inside a workflow task would look like a deadlock. Returns why it failed, if it did."""
        try:
            importlib.invalidate_caches()
            await asyncio.to_thread(require, self._host.spec(run_id).target)
        except ImportError as error:
            return f"The worker ({sys.executable}) cannot import its skill: {error}. {_OTHER_PYTHON}"
        return ""

    async def _follow(self, run_id: str) -> None:
        wait = 0.1
        while True:
            try:
                await self._until_ended(run_id)
                if self._host.spec(run_id).snapshot:
                    await asyncio.to_thread(self._host.workspaces(run_id).clean_up)
                self._store.runs.mark_tidied(run_id)
                del self._followed[run_id]
                return
            except RPCError:
                await asyncio.sleep(0.25)
            except Exception:
                logging.exception("Cannot follow %s; trying again", run_id)
                await asyncio.sleep(wait := min(wait * 2, 60))

    async def _until_ended(self, run_id: str) -> None:
        runs, salvaged = self._store.runs, False
        if not runs.is_started(run_id) and not runs.has_ended(run_id):
            if problem := await self.load_skill(run_id):
                await Endings(self._host).abandon(run_id, Status.FAILED, problem)
                return
            await self._start(RunStart(spec=self._host.spec(run_id)), WorkflowIDReusePolicy.REJECT_DUPLICATE)
            runs.mark_started(run_id)
        else:
            await self._until_importable(run_id)
        while not runs.has_ended(run_id):
            status, reason = await self._how_it_closed(run_id)
            if runs.has_ended(run_id):
                break
            if status == Status.CANCELLED or salvaged:
                await Endings(self._host).abandon(run_id, status, reason)
                break
            await self._salvage(run_id, reason)
            salvaged = True

    async def _until_importable(self, run_id: str) -> None:
        """A library that has gone missing is no reason to roll a run back."""
        while not self._store.runs.has_ended(run_id) and (problem := await self.load_skill(run_id)):
            self._store.holds.open(run_id, Hold("import", "import", f"{problem} Once that is mended, the run goes on."))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._how_it_closed(run_id), 2)
                break
        self._store.holds.close(run_id, "import")

    async def _how_it_closed(self, run_id: str) -> tuple[Status, str]:
        try:
            await self._client.get_workflow_handle(run_id).result()
        except WorkflowFailureError as failure:
            message = str(failure.cause)
            if isinstance(failure.cause, TerminatedError) and not message.startswith(BROKEN):
                return Status.CANCELLED, TERMINATED
            if "nondeterminism" in message.lower():
                return Status.FAILED, BROKEN + _NOT_DETERMINISTIC
            return Status.FAILED, message if message.startswith(BROKEN) else f"Its workflow failed: {message}"
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND or "namespace" in error.message.lower():
                raise
        return Status.FAILED, "Temporal no longer has its history."

    async def _salvage(self, run_id: str, reason: str) -> None:
        """The saga log is in the store, so a new workflow can compensate for one that broke."""
        await self._host.attempts.stop_all(run_id)
        for hold in self._store.holds.of(run_id):
            self._store.holds.close(run_id, hold.id)
        past_pivot = any(step.kind == "pivot" for step in self._store.audit.in_effect(run_id))
        start = RunStart(spec=self._host.spec(run_id), salvage=reason, past_pivot=past_pivot)
        await self._start(start, WorkflowIDReusePolicy.ALLOW_DUPLICATE)

    async def _start(self, start: RunStart, reuse: WorkflowIDReusePolicy) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                RunWorkflow.run,
                start,
                id=start.spec.context.id,
                task_queue=self._queue,
                task_timeout=TASK_TIMEOUT,
                id_reuse_policy=reuse,
            )
