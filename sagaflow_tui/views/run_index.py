"""Reads the runs that fit a filter."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sagaflow.client import Client
from sagaflow.domain.errors import UsageError
from sagaflow.domain.records import RunRecord, Status
from sagaflow_tui.text.words import STATUSES

PAGE = 200
_STATUS_WORDS = {
    **{status.lower(): [status] for status in Status},
    **{state.word: [status] for status, state in STATUSES.items()},
    "open": [status for status in Status if not status.closed],
    "closed": [status for status in Status if status.closed],
    "stuck": [Status.RUNNING],
}


class Found(NamedTuple):
    runs: list[RunRecord]
    complete: bool
    total: int


def parse_filter(typed: str) -> dict[str, Any]:
    """`status:`, `skill:` and `project:` pick by that field. Other words are looked for, in the reports too."""
    fields: dict[str, Any] = {"statuses": []}
    words = []
    for word in typed.split():
        field, colon, value = word.partition(":")
        if colon and field.lower() in ("skill", "project"):
            fields[field.lower()] = value
        elif colon and field.lower() == "status":
            for wanted in filter(None, value.lower().split(",")):
                fitting = [each for name, group in _STATUS_WORDS.items() if name.startswith(wanted) for each in group]
                if not fitting:
                    raise UsageError(f"There is no status {wanted!r}. Try open, closed, done, failed or waiting.")
                fields["statuses"] += fitting
        else:
            words.append(word)
    return fields | {"text": " ".join(words)}


def find_runs(client: Client, typed: str, everything: bool, pinned: str) -> Iterator[Found]:
    """The first page is read on every change; the ended runs behind it only when a run comes or goes."""
    wanted, only_stuck = parse_filter(typed), "status:stuck" in typed.lower().split()
    older: list[RunRecord] = []
    read_at = None
    while True:
        counts = client.run_count(), len(client.open_runs())
        runs = client.runs(**wanted, limit=counts[1] + PAGE)
        more = len(runs) == counts[1] + PAGE
        if everything and more and counts != read_at:
            older, read_at = client.runs(**wanted, offset=counts[1]), counts
        listed = {run.id for run in runs}
        if everything and more:
            runs += [run for run in older if run.id not in listed]
        elif pinned and pinned not in listed:
            runs.append(client.run(pinned))
        yield Found(
            [run for run in runs if run.agents_stuck] if only_stuck else runs, everything or not more, counts[0]
        )
