"""Timing named stages. A stage's time leaves out the stages nested in it, so shares add up."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import perf_counter_ns, thread_time_ns
from typing import Any, Protocol, TypeVar

from dltui.model.errors import one_line
from dltui.probe.safety.compiling import compiler
from dltui.probe.transport.reporter import Reporter, SpanRecord
from dltui.protocol.counters import CounterName

T = TypeVar("T")
_IDLE = contextlib.nullcontext()


_of_each_thread: dict[int, dict[str, Any]] = {}


class _Loop(Protocol):
    def note_span(self, name: str, start: int, ns: int) -> None: ...


class _Recorder(Protocol):
    def add_span(self, record: SpanRecord) -> None: ...


class _Current(threading.local):
    loop: _Loop | None = None
    """That of the job's loader which this thread called last."""
    reporter: Reporter | None = None
    span: Span | None = None
    weight = 1
    """How many fetches this one's sampled spans stand for. With 0, they are not timed."""
    sampled_spans = 0

    def __init__(self) -> None:
        _of_each_thread[threading.get_ident()] = vars(self)


current = _Current()
"""The loader that this thread is fetching for, and its innermost open stage."""

_fallback: Reporter | None = None


def set_process_reporter(reporter: Reporter | None) -> None:
    """Choose the reporter for stages that are timed outside any loader's fetch."""
    global _fallback
    _fallback = reporter


def open_stage(thread: int) -> str | None:
    """The innermost stage of another thread."""
    span = _of_each_thread.get(thread, {}).get("span")
    return None if span is None else span._name


def open_span(thread: int) -> tuple[str, int] | None:
    """The name and the start of another thread's innermost stage, if the user has made that."""
    span = _of_each_thread.get(thread, {}).get("span")
    if type(span) is not _UsersSpan:
        return None
    return span._name, getattr(span, "_start", perf_counter_ns())  # It may be just about to read the clock.


def active_reporter() -> Reporter | None:
    return current.reporter or _fallback


class Span:
    __slots__ = ("_cpu", "_inner_cpu", "_inner_wall", "_name", "_outer", "_reporter", "_start", "_weight", "calls")

    def __init__(self, reporter: _Recorder, name: str, calls: int = 1, weight: int = 1) -> None:
        self._reporter = reporter
        self._name = name
        self._weight = weight
        self.calls = calls

    def __enter__(self) -> None:
        self._outer = current.span
        current.span = self
        self._inner_wall = self._inner_cpu = 0
        self._start = perf_counter_ns()
        self._cpu = thread_time_ns()

    def __exit__(self, *_: object) -> None:
        cpu = thread_time_ns() - self._cpu
        wall = perf_counter_ns() - self._start
        outer = current.span = self._outer
        if outer is not None:
            outer._inner_wall += wall
            outer._inner_cpu += cpu
        self._record(max(0, wall - self._inner_wall), max(0, cpu - self._inner_cpu))

    def _record(self, wall: int, cpu: int) -> None:
        self._reporter.add_span((self._name, self._start, wall, min(cpu, wall), self.calls, self._weight))


class _UsersSpan(Span):
    """In the job's loop, it is also a part of the account of the run."""

    __slots__ = ()

    def _record(self, wall: int, cpu: int) -> None:
        super()._record(wall, cpu)
        if loop := current.loop:
            loop.note_span(self._name, self._start, wall)


def span(name: str) -> AbstractContextManager[None]:
    """Time a stage of your own: `with dltui.span("augment"): ...`. Nearly free outside a session."""
    if compiler.is_tracing():  # a compiled graph cannot read the clock
        return _IDLE
    reporter = current.reporter or _fallback
    if reporter is None:
        return _IDLE
    return _UsersSpan(reporter, str(name))


class Mark(Span):
    """It only tells stack samples which stage they are in."""

    def __init__(self, reporter: Reporter, name: str) -> None:
        super().__init__(reporter, name)
        self._inner_wall = self._inner_cpu = 0

    def __enter__(self) -> None:
        self._outer, current.span = current.span, self

    def __exit__(self, *_: object) -> None:
        current.span = self._outer


def sampled_span(name: str) -> AbstractContextManager[None]:
    """For a stage that a built-in dataset passes with every sample. It is timed when the transforms are."""
    if (reporter := current.reporter or _fallback) is None:
        return _IDLE
    if not (weight := current.weight):
        return Mark(reporter, name)
    current.sampled_spans += 1
    return Span(reporter, name, weight=weight)


class Wait(Span):
    def _record(self, wall: int, cpu: int) -> None:
        pass


def waiting() -> AbstractContextManager[None]:
    """Time spent waiting for other threads, whose own stages account for it."""
    reporter = active_reporter()
    if reporter is None:
        return _IDLE
    return Wait(reporter, "")


def carried(work: Callable[..., T]) -> Callable[..., T]:
    """Wrap `work`, so that its spans count for this thread's loader when another thread runs it."""
    reporter = current.reporter

    def run(*arguments: Any) -> T:
        current.reporter = reporter
        return work(*arguments)

    return run


def notice(text: str) -> bool:
    """Tell the user, if a session watches."""
    if reporter := active_reporter():
        reporter.notice(text)
    return reporter is not None


def level(name: str, items: int, capacity: int) -> None:
    """How full one of the workload's own buffers is now."""
    if reporter := active_reporter():
        reporter.set_level(name, items, capacity)


def count(name: CounterName, amount: float = 1) -> None:
    """Add to a counter, if a session watches."""
    if reporter := active_reporter():
        reporter.add_count(name, amount)


def note_failure(stage: str, error: BaseException, index: int | str | None = None, path: str | None = None) -> None:
    """Record a sample that could not be loaded."""
    if reporter := active_reporter():
        reporter.add_failure(stage, one_line(error), index, path)
