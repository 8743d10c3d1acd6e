from temporalio import workflow
from temporalio.common import SearchAttributeKey

from sagaflow.activities.firings import Firings
from sagaflow.workflows.calls import remote
from sagaflow.workflows.desk import refuse

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")
_SCHEDULED_BY = SearchAttributeKey.for_keyword("TemporalScheduledById")


@workflow.defn(name="Firing")
class FiringWorkflow:
    """What a Temporal Schedule starts. It launches an ordinary run, and ends."""

    @workflow.run
    async def run(self, schedule_id: str) -> None:
        attributes = workflow.info().typed_search_attributes
        due = attributes.get(_DUE)
        if due is None or not attributes.get(_SCHEDULED_BY, "").endswith(f"-{schedule_id}"):
            raise refuse("A firing is only ever started by its schedule.")
        await remote(Firings.fire, schedule_id, due.timestamp())
