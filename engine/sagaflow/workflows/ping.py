from temporalio import workflow


@workflow.defn(name="Ping")
class PingWorkflow:
    """Lets `doctor` show that a sealed payload gets to the worker and back."""

    @workflow.run
    async def run(self, text: str) -> str:
        return text
