"""Keeps what the screen shows fresh, on threads, so that no key press waits on the disk or the network.

While it draws, a view asks for what it needs by name, and gets the latest answer at once, or None. A question that
is no longer asked is no longer read, and its late answer is dropped.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from sagaflow.domain.errors import SagaFlowError

T = TypeVar("T")

ONCE = 1e6
_STORE_POLL_SECONDS = 0.2


@dataclass(eq=False)
class _Question:
    read: Callable[..., Any]
    arguments: tuple[object, ...]
    every: float | None
    answer: Any = None
    answered: bool = False
    problem: str = ""
    reader: Generator[Any, None, None] | None = None
    revision: object = None

    def look(self) -> Any:
        """A generator keeps its state, such as a cursor, from one look to the next."""
        if not self.reader:
            found = self.read(*self.arguments)
            if not isinstance(found, Generator):
                return found
            self.reader = found
        return next(self.reader, self.answer)


class _Lane:
    def __init__(self) -> None:
        self.question: _Question | None = None
        self.wake = threading.Event()


class Feed:
    def __init__(self, revision: Callable[[], object], changed: Callable[[], object]) -> None:
        """`changed` is called, on any thread, when an answer differs from the last."""
        self._revision = revision
        self._changed = changed
        self._lanes: dict[str, _Lane] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._asked: set[str] = set()
        self._closed = False
        self.pending: set[str] = set()
        """The names that the latest frame had to do without."""
        self.latest_problem = ""
        """Why the last question asked got no answer."""

    @overload
    def get(
        self, name: str, read: Callable[..., Iterator[T]], *given: object, every: float | None = ...
    ) -> T | None: ...
    @overload
    def get(self, name: str, read: Callable[..., T], *given: object, every: float | None = ...) -> T | None: ...
    def get(self, name: str, read: Callable[..., Any], *given: object, every: float | None = None) -> Any:
        """The latest `read(*given)`. It is read again whenever the store changes, or else `every` so many seconds."""
        self._asked.add(name)
        if name not in self._lanes:
            self._lanes[name] = _Lane()
            self._threads[name] = threading.Thread(target=self._serve, args=(self._lanes[name],), daemon=True)
            self._threads[name].start()
        lane = self._lanes[name]
        if not lane.question or (lane.question.read, lane.question.arguments) != (read, given):
            lane.question = _Question(read, given, every)
            lane.wake.set()
        lane.question.every = every
        if not lane.question.answered:
            self.pending.add(name)
        self.latest_problem = lane.question.problem
        return lane.question.answer

    @contextmanager
    def frame(self) -> Iterator[None]:
        self._asked, self.pending = set(), set()
        yield
        for name in self._lanes.keys() - self._asked:
            self._lanes[name].question = None

    def problem(self, name: str) -> str:
        """Why the latest read failed. The answer before it is kept."""
        question = self._lanes[name].question if name in self._lanes else None
        return question.problem if question else ""

    @property
    def problems(self) -> dict[str, str]:
        return {name: problem for name in self._lanes if (problem := self.problem(name))}

    def refresh(self) -> None:
        for lane in self._lanes.values():
            if lane.question and lane.question.every != ONCE:
                lane.wake.set()

    def close(self, wait_for: str = "") -> None:
        self._closed = True
        for lane in self._lanes.values():
            lane.wake.set()
        if wait_for in self._threads:
            self._threads[wait_for].join()

    def _serve(self, lane: _Lane) -> None:
        while not self._closed:
            lane.wake.clear()
            if self._closed:
                return
            began = time.monotonic()
            if (question := lane.question) and self._answer(question) and question is lane.question:
                self._changed()
            # A slow read must not take the core for itself.
            rest = max(question.every or _STORE_POLL_SECONDS, min(time.monotonic() - began, 1)) if question else None
            lane.wake.wait(rest)

    def _answer(self, question: _Question) -> bool:
        """Returns whether there is anything new to show."""
        before = question.answered, question.problem, question.answer
        try:
            revision = self._revision() if question.every is None else None
            if revision is not None and revision == question.revision:
                return False
            question.answer, question.problem, question.revision = question.look(), "", revision
        except Exception as error:
            question.problem, question.reader = explain(error), None
        question.answered = True
        return before != (True, question.problem, question.answer)


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, SagaFlowError | OSError) else f"An unexpected error: {error!r}"
