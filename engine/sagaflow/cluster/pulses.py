"""Reads what an agent's activity in flight last said in a heartbeat."""

from datetime import timedelta

from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client

from sagaflow.domain.records import Pulse


async def pending_activities(client: Client, workflow_id: str) -> list[PendingActivityInfo]:
    description = await client.get_workflow_handle(workflow_id).describe(rpc_timeout=timedelta(seconds=3))
    return list(description.raw_description.pending_activities)


async def latest_pulse(client: Client, pending: list[PendingActivityInfo]) -> Pulse | None:
    pulses: list[Pulse] = []
    for activity in pending:
        if details := activity.heartbeat_details.payloads:
            pulses += await client.data_converter.decode(details, [Pulse])
    return max(pulses, key=lambda pulse: pulse.output_at or 0, default=None)
