"""Timing one stage of a loader, in whichever threads run it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any, Protocol

from dltui.frameworks.looks import TIMED_COST_NS, UNTIMED_COST_NS, Looks
from dltui.probe.measure.spans import Mark, Span, Wait, current
from dltui.probe.measure.thread_times import PipelineThreads, thread_name
from dltui.probe.safety.inspecting import as_path, attributes, describe_error
from dltui.probe.safety.patching import hide_hooks, transparent
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import StageFacts

_BUDGET = 0.002
_LONGEST_STRIDE = 200
_CALLS_REMEMBERED = 16


class _Whole(Protocol):
    reporter: Reporter
    threads: PipelineThreads
    looks: Looks

    @property
    def are_watched(self) -> bool: ...


class _Nest(threading.local):
    weight: int | None = None
    """How many calls this thread's outermost stage stands for. Those inside it follow suit, so that shares add up."""
    spans = 0
    failure: int | None = None
    """The `id` of the error that is on its way out through this thread's stages."""


_nest = _Nest()
os.register_at_fork(after_in_child=lambda: vars(_nest).clear())


class Stage:
    """Its time leaves out that of the stages which it calls in the same thread. `Stages.add` makes one."""

    def __init__(self, whole: _Whole, name: str, threads: int, facts: StageFacts) -> None:
        self.name, self.facts = name, facts
        self.threads = threads
        """It may be changed, as by a library that tunes itself."""
        self.line: SourceLine | None = None
        self.times_every_call = False
        """Otherwise only some calls of a fast stage are timed, and stand for the others."""
        self._whole, self._reporter = whole, whole.reporter
        self._looks = whole.looks
        self._mark = Mark(self._reporter, name)
        self._passed_over = self._stride = 0
        self._usual_ns = 0.0

    def add(self, calls: int, wall_ns: int, cpu_ns: int | None = None) -> None:
        """Work that the library has measured itself since the last time, summed over the stage's threads."""
        if self._whole.are_watched and (calls or wall_ns):
            self._reporter.add_span((self.name, perf_counter_ns(), int(wall_ns), cpu_ns, int(calls), 1))

    @transparent
    def run(self, work: Callable[..., Any], *args: Any, item: Any = None, calls: int = 1) -> Any:
        """Calls `work(*args)` as this stage. Its thread's stacks give the line at fault. `item` names a failure."""
        try:
            if not self._whole.are_watched:
                return work(*args)
            if _nest.weight is None and self._is_passed_over():
                try:
                    return work(*args)
                except Exception as error:
                    if item is not None:  # Otherwise it may be an inner stage's, which the loader's call finds out.
                        self.fail_in_a_rest(error, item)
                    raise
            return self._run(work, args, item, calls)
        except BaseException as error:
            hide_hooks(error)
            raise

    def _is_passed_over(self) -> bool:
        looks = self._looks
        return looks.is_resting or (looks.are_short and self.name in looks.inner_stages)

    @transparent
    def _run(self, work: Callable[..., Any], args: tuple[Any, ...], item: Any, calls: int) -> Any:
        thread, began = threading.get_ident(), perf_counter_ns()
        busy = self._reporter.busy
        outer_weight, outer_busy = _nest.weight, busy.get(thread)
        outer_reporter, outer_span = current.reporter, current.span
        weight = self._next_weight() if outer_weight is None else outer_weight
        looks = self._looks
        looks.cost_ns += TIMED_COST_NS if weight else UNTIMED_COST_NS
        try:
            if outer_weight is None:
                looks.timing_threads.add(thread)
            else:
                looks.inner_stages.add(self.name)
            _nest.weight, current.reporter = weight, self._reporter
            if not weight:
                busy[thread], current.span = (self.name, began), self._mark
                return work(*args)
            busy[thread] = self._begin(), began
            timing = Span(looks, self.name, calls, weight)
            with timing:
                try:
                    return work(*args)
                except StopIteration:
                    timing.calls = 0
                    raise
        except Exception as error:
            if not isinstance(error, StopIteration):
                self.fail(error, item)
            raise
        finally:
            _nest.weight = outer_weight
            current.reporter, current.span = outer_reporter, outer_span
            if outer_busy is None:
                busy.pop(thread, None)
            else:
                busy[thread] = outer_busy
            if outer_weight is None:
                _nest.failure = None
                looks.timing_threads.discard(thread)
                if weight:
                    self._end(began)

    @transparent
    def wait(self, work: Callable[..., Any], *args: Any) -> Any:
        """Calls `work(*args)`, which only waits for other threads. It counts for no stage, and gives no stacks."""
        thread, busy = threading.get_ident(), self._reporter.busy
        outer_busy = busy.pop(thread, None)
        self._looks.cost_ns += TIMED_COST_NS if _nest.weight else UNTIMED_COST_NS
        try:
            if not _nest.weight:
                return work(*args)
            with Wait(self._reporter, ""):
                return work(*args)
        except BaseException as error:
            hide_hooks(error)
            raise
        finally:
            if outer_busy is not None:
                busy[thread] = outer_busy[0], perf_counter_ns()

    def _next_weight(self) -> int:
        if self._looks.are_short:  # So short a look needs all of its calls.
            self._passed_over = 0
            return 1
        self._passed_over += 1
        if self._passed_over <= self._stride:
            return 0
        weight, self._passed_over = self._passed_over, 0
        return max(1, weight)

    def _begin(self) -> str:
        _nest.spans += 1
        self._whole.threads.include_caller()
        return f"{self.name} ({thread_name(threading.get_ident())})"

    def _end(self, began: int) -> None:
        self._reporter.add_slice(thread_name(threading.get_ident()), self.name, began)
        spans, _nest.spans = _nest.spans, 0
        now = perf_counter_ns()
        if self.times_every_call:
            return
        self._usual_ns += (now - began - self._usual_ns) / (_CALLS_REMEMBERED if self._usual_ns else 1)
        stride = min(_LONGEST_STRIDE, int(spans * TIMED_COST_NS / (_BUDGET * max(self._usual_ns, 1))))
        # A fixed stride could fall in step with a stage that is slow every so many calls.
        self._stride = (now >> 10) % (2 * stride + 1)

    def fail(self, error: Exception, item: Any = None) -> None:
        """Records a sample that could not be loaded, unless a stage inside this one has."""
        if _nest.failure == id(error):
            return
        _nest.failure = None if _nest.weight is None else id(error)
        index = item if type(item) is int else None
        self._reporter.connection.guarded(
            lambda: self._reporter.add_failure(
                self.name, describe_error(error), index, as_path(attributes(item).get("path", item))
            )
        )

    def fail_in_a_rest(self, error: Exception, item: Any = None) -> None:
        """It ends the rest, so that the failures which follow are all seen."""
        if self._looks.is_resting and not isinstance(error, StopIteration):
            self._looks.end_rest()
            self.fail(error, item)

    def function(self, op: Callable[..., Any]) -> Callable[..., Any]:
        """`op`, timed as this stage. The result cannot be pickled."""

        @transparent
        def timed(*args: Any) -> Any:
            try:
                return self.run(op, *args, item=args[0] if args else None)
            except BaseException as error:
                hide_hooks(error)
                raise

        return timed

    def steps(self, iterator: Iterator[Any], item: Any = None, calls_each: int = 1) -> Iterator[Any]:
        """The iterator, with each of its steps timed as this stage."""
        return _TimedSteps(iterator, self, item, calls_each)


class _TimedSteps:
    """It has the other attributes of the real iterator, such as `close`."""

    def __init__(self, iterator: Iterator[Any], stage: Stage, item: Any, calls_each: int) -> None:
        self._timed = iterator, stage, item, calls_each

    def __iter__(self) -> _TimedSteps:
        return self

    @transparent
    def __next__(self) -> Any:
        iterator, stage, item, calls_each = self._timed
        try:
            return stage.run(next, iterator, item=item, calls=calls_each)
        except BaseException as error:
            hide_hooks(error)
            raise

    @transparent
    def __getattr__(self, name: str) -> Any:
        return getattr(self._timed[0], name)
