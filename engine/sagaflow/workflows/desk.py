"""A workflow's link to people: the events that it reports, and the holds on which it waits for their decisions."""

from collections import Counter, deque

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from sagaflow.activities.messages import Update
from sagaflow.activities.records import Records
from sagaflow.domain.controls import Control
from sagaflow.domain.records import AgentRecord, AuditEntry, Event, EventKind, Hold, HoldKind
from sagaflow.domain.spec import Decision
from sagaflow.domain.text import head_and_tail, plain
from sagaflow.workflows.calls import committed, local

_LONGEST_EVENT = 4000
_RECENT_EVENTS = 50
_CHOICES = {
    "approval": ("approve", "reject"),
    "apply": ("approve", "reject"),
    "question": ("answer", "reject"),
    "intervention": ("retry", "skip"),
}


def refuse(why: str) -> ApplicationError:
    return ApplicationError(why, type="ControlRefused", non_retryable=True)


class Desk:
    def __init__(self, run_id: str, agent_id: str, counters: dict[str, int]) -> None:
        self.run_id = run_id
        self.agent_id = agent_id
        self.counters = Counter(counters)
        self.recent: deque[Event] = deque(maxlen=_RECENT_EVENTS)
        self.unsaved: list[Event] = []
        self._open: dict[str, Hold] = {}
        self._decisions: dict[str, Decision] = {}

    def count(self, what: str) -> int:
        self.counters[what] += 1
        return self.counters[what]

    def key(self, kind: str) -> str:
        """A new name, the same on every replay and unlike any other of any run."""
        return ":".join(filter(None, (self.run_id, self.agent_id, f"{kind}{self.count(kind)}")))

    def note(self, kind: EventKind, text: str) -> None:
        event = Event(
            self.agent_id, self.count("event"), workflow.time(), kind, plain(head_and_tail(text, _LONGEST_EVENT))
        )
        self.unsaved.append(event)
        self.recent.append(event)

    def take_update(self, agent: AgentRecord | None = None) -> Update:
        events, self.unsaved = self.unsaved, []
        return Update(run=self.run_id, events=events, agent=agent)

    async def save(self, agent: AgentRecord | None = None) -> bool:
        """Returns whether the run is paused."""
        return await local(Records.record, self.take_update(agent))

    async def audit_control(self, action: str, detail: str = "") -> None:
        entry = AuditEntry(self.key("control"), "decision", action, "user", workflow.time(), detail)
        await committed(Records.audit, self.run_id, entry)

    async def ask(self, kind: HoldKind, reason: str, detail: str = "", about_step: str = "") -> Decision:
        """Wait for a person. `about_step` is the step that a skip would leave uncompensated."""
        hold = Hold(self.key("hold"), kind, reason, detail, self.agent_id)
        self.note("wait", reason)
        self._open[hold.id] = hold
        entry = None
        try:
            await self.save()
            await committed(Records.open_hold, self.run_id, hold)
            await workflow.wait_condition(lambda: hold.id in self._decisions)
            decision = self._decisions[hold.id]
            detail = f"{reason} → {decision.text}" if decision.text else reason
            undoes = about_step if decision.choice == "skip" else ""
            entry = AuditEntry(hold.id, "decision", decision.choice, "user", workflow.time(), detail, undoes=undoes)
            self.note("resumed", f"{decision.choice} {decision.text}".strip())
            return decision
        finally:
            try:
                await committed(Records.close_hold, self.run_id, hold.id, entry)
            finally:
                del self._open[hold.id]

    @property
    def awaits_intervention(self) -> bool:
        return any(hold.kind == "intervention" and hold.id not in self._decisions for hold in self._open.values())

    def check(self, control: Control) -> None:
        """The part of an update's validator that runs and agents share."""
        if not isinstance(control, Control) or control.workflow != workflow.info().workflow_id:
            raise refuse("This control is not meant for this workflow.")
        if control.action != "decide":
            return
        hold = self._open.get(control.text)
        if hold is None or hold.id in self._decisions:
            raise refuse("It no longer waits for that.")
        if control.decision is None or control.decision.choice not in _CHOICES[hold.kind]:
            raise refuse(f"It waits for one of: {', '.join(_CHOICES[hold.kind])}. {hold.reason}")

    async def decide(self, control: Control) -> str:
        assert control.decision
        if self._decisions.setdefault(control.text, control.decision) is not control.decision:
            raise refuse("It has just been answered.")
        # Whoever looks at the run next must not find it still waiting.
        await workflow.wait_condition(lambda: control.text not in self._open)
        return ""


async def keep_saving(desk: Desk) -> None:
    """Saves the events that a skill notes between its awaits."""
    while True:
        await workflow.wait_condition(lambda: bool(desk.unsaved))
        await desk.save()
