"""All that an agent knows between two turns, so that it can continue as a new workflow at any of them."""

from sagaflow.domain.conversation import Json, text_block
from sagaflow.domain.records import AgentRecord
from sagaflow.domain.spec import AgentTask, Message, RunContext, Source


class AgentState(Message):
    run: RunContext
    task: AgentTask
    scope: str
    record: AgentRecord
    counters: dict[str, int] = {}
    head: str = ""
    unsent: list[Json] = []
    """The blocks of the next user message."""
    steers: list[str] = []
    sources: list[Source] = []
    generation: int = 0
    """How often the conversation has been compacted."""
    replies_in_generation: int = 0
    must_compact: bool = False
    mid_turn: bool = False
    """The API paused a turn of server tools. It must get the conversation back as it is."""
    repairs: int = 0
    last_calls: str = ""
    repeats: int = 0

    @classmethod
    def begin(cls, run: RunContext, agent_id: str, task: AgentTask, scope: str, now: float) -> "AgentState":
        record = AgentRecord(agent_id, task.name, task.phase, getattr(run.models, task.tier), started_at=now, since=now)
        return cls(run=run, task=task, scope=scope, record=record)

    @property
    def opening(self) -> list[Json]:
        return [text_block(text) for text in (self.task.context, self.task.prompt) if text.strip()]

    @property
    def conversation_id(self) -> str:
        return f"{self.run.id}/{self.record.id}-{self.generation}"
