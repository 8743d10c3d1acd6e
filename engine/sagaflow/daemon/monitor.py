"""Finds agents and runs that have stopped making progress, and writes the cause to the store for every screen."""

import asyncio
import time
from contextlib import suppress

from temporalio.client import Client
from temporalio.service import RPCError

from sagaflow.activities.host import Host
from sagaflow.catalog.frozen import PREFIX, with_original_paths
from sagaflow.cluster.pulses import latest_pulse, pending_activities
from sagaflow.daemon.keeper import BROKEN
from sagaflow.domain.controls import workflow_id
from sagaflow.domain.records import AgentRecord
from sagaflow.domain.text import duration

_SILENCE = {"model": "silent model", "tool": "a long command"}
_FAULT = "a fault on this machine"
_OWN_VERDICTS = (*_SILENCE.values(), _FAULT)
_RUN_CHECK_SECONDS = 10
_FAILED_TASKS_IN_A_LOOP = 3


class Monitor:
    def __init__(self, host: Host, client: Client) -> None:
        self._host = host
        self._client = client
        self._next_look: dict[tuple[str, str, float], float] = {}
        self._next_run_check = time.time() + _RUN_CHECK_SECONDS

    async def tick(self) -> None:
        now, due = time.time(), {}
        for run_id, agent in self._host.store.activity.running_agents(unchanged_since=now - 0.2):
            if agent.doing in _SILENCE:
                patience = self._host.spec(run_id).context.agents.stuck_after_seconds
                action = run_id, agent.id, agent.since
                due[action] = self._next_look.get(action, agent.since + patience)
                if due[action] <= now:
                    with suppress(RPCError):
                        due[action] = await self._look_at(run_id, agent, patience)
        self._next_look = due
        if now > self._next_run_check:
            self._next_run_check = now + _RUN_CHECK_SECONDS
            for run in self._host.store.runs.open():
                if not run.needs_person:
                    with suppress(RPCError):
                        await self._end_if_blocking(run.id)
                    await asyncio.sleep(0.01)

    async def _look_at(self, run_id: str, agent: AgentRecord, patience: float) -> float:
        """Returns when to look again."""
        pending = await pending_activities(self._client, workflow_id(run_id, agent.id))
        pulse, now, why = await latest_pulse(self._client, pending), time.time(), ""
        if failing := next(
            (each for each in pending if each.attempt > 3 and not each.HasField("last_started_time")), None
        ):
            why = f"{_FAULT}: {await self._client.data_converter.decode_failure(failing.last_failure)}"
        elif pulse and pulse.output_at and now - pulse.output_at >= patience:
            why = f"{_SILENCE[agent.doing]}: no output for {duration(now - pulse.output_at)}"
        if why or agent.stuck.startswith(_OWN_VERDICTS):
            self._host.store.activity.mark_stuck(run_id, agent, why)
        if why or not pulse or not pulse.output_at:
            return now + min(2 if why else 10, patience)
        return pulse.output_at + patience

    async def _end_if_blocking(self, run_id: str) -> None:
        """Temporal would retry for ever a workflow task in which the skill's own code never returns."""
        handle = self._client.get_workflow_handle(run_id)
        if (await handle.describe()).raw_description.pending_workflow_task.attempt <= _FAILED_TASKS_IN_A_LOOP:
            return
        events = [event async for event in handle.fetch_history_events()]
        failures = [event.workflow_task_failed_event_attributes for event in events[-8:]]
        for failure in (each.failure for each in failures if each.HasField("failure")):
            error = await self._client.data_converter.decode_failure(failure)
            trace = getattr(getattr(error, "failure", None), "stack_trace", "")
            frames = [line.strip() for line in trace.splitlines() if line.lstrip().startswith("File ")]
            own = [frame for frame in frames if PREFIX in frame]
            if "deadlock" in str(error).lower() and own:
                place = with_original_paths(own[-1])
                await handle.terminate(reason=f"{BROKEN}it blocks ({place}). Move long or blocking work into a @step.")
                return
