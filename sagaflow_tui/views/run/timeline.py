"""A bar for each agent, with its retries and waits marked."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sagaflow.client import Client
from sagaflow.domain.records import Event
from sagaflow.domain.text import duration
from sagaflow_tui.text.lines import Line, cell, line, span, spread
from sagaflow_tui.text.words import agent_state, run_state
from sagaflow_tui.views.panels import Panel
from sagaflow_tui.views.run.agents import Node, Phase, Tree
from sagaflow_tui.views.run.reading import RunData, event_lines
from sagaflow_tui.views.run.tabs import Tab
from sagaflow_tui.views.session import Session

_WORK, _WAIT, _RETRY = "━", "╌", "↻"
_MOST_MARKS_LISTED = 100


class TimelineTab(Tab):
    name = "Timeline"

    def __init__(self, session: Session, tree: Tree) -> None:
        super().__init__(session)
        self.tree = tree

    def panels(self, data: RunData, width: int) -> Sequence[Panel]:
        run, tree = data.run, self.tree
        marks = self.session.feed.get("marks", _marks, self.session.client, run.id) or {}
        start, end = run.created_at, run.ended_at or self.session.clock()
        names = min(tree.name_width, width * 2 // 5) + 11
        room = max(width - names, 10)

        def track(agent: str, began: float, ended: float | None, look: str) -> Line:
            cells = _cells(marks.get(agent, ()), began, ended or end, start, max(end - start, 0.001), room)
            return tuple(span("".join(same), look if each == _WORK else "warning") for each, same in groupby(cells))

        def row(node: Node) -> list[Line]:
            if isinstance(node, Phase):
                return [line(span(node.name or run.skill, "bold accent"))]
            state = agent_state(node)
            bar = track(node.id, node.started_at, node.ended_at, state.look)
            return [line(" ", state.label(10), *tree.name_cell(node, width), " ", *bar)]

        tree.show(tree.nodes, row)
        axis = spread(line(span("0s", "muted")), line(span(duration(end - start), "muted")), room)
        whole = track("", start, end, run_state(run).look)
        tree.heading = [(*cell("", names), *axis), (*cell("whole run", names, "bold"), *whole)]
        tree.note = line(span(f"{_WORK} works  {_WAIT} waits  {_RETRY} retry", "muted"))
        agent = tree.agent
        listed = marks.get(agent.id if agent else "", ())[-_MOST_MARKS_LISTED:]
        self.page.show(agent and agent.id, [each for event in listed for each in event_lines(event, width)])
        self.page.title = line(span(f"Retries and waits of {agent.name if agent else 'the run'}", "bold"))
        self.page.empty = "None."
        return [tree, self.page]


def _marks(client: Client, run: str) -> Iterator[dict[str, tuple[Event, ...]]]:
    marks: dict[str, tuple[Event, ...]] = {}
    cursor = 0
    while True:
        events, cursor = client.events(run, cursor)
        for event in events:
            if event.kind in ("retry", "wait", "resumed"):
                marks[event.agent] = (*marks.get(event.agent, ()), event)
        yield dict(marks)


def _cells(marks: Sequence[Event], began: float, ended: float, start: float, whole: float, room: int) -> list[str]:
    def column(at: float) -> int:
        return max(min(int((at - start) / whole * room), room - 1), 0)

    cells, last = [" "] * room, column(ended)
    changes = [(mark.at, _WAIT if mark.kind == "wait" else _WORK) for mark in marks if mark.kind != "retry"]
    for at, symbol in [(began, _WORK), *changes]:
        cells[column(at) : last + 1] = symbol * (last + 1 - column(at))
    for mark in marks:
        if mark.kind == "retry":
            cells[column(mark.at)] = _RETRY
    return cells
