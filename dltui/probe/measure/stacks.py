"""Light stack sampling: the hottest lines while loading goes on, and where each thread stands when it does not."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterator
from time import perf_counter_ns

from dltui.model.stack_samples import LOADING, SAMPLER, STEP
from dltui.probe.measure import stack_marks
from dltui.probe.measure.helper_threads import continued, waits_for_threads
from dltui.probe.measure.spans import open_stage
from dltui.probe.measure.stack_reading import (
    LiveFrame,
    Reading,
    live_stack,
    read_stack,
    read_stage,
    read_unmarked_stack,
)
from dltui.probe.measure.thread_times import thread_name
from dltui.probe.safety import frames
from dltui.probe.safety.callees import is_between_operations
from dltui.probe.safety.snapshot import Snapshot, stacks_are_safe, take_snapshot
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import CONSUMER

_STUCK_NS = 2 * 10**9
_MOST_HELPERS = 16


def _never() -> None:
    return None


def _unhooked(reporter: Reporter, stacks: Snapshot, known: Container[int]) -> Iterator[tuple[int, str, int]]:
    """The other threads that are in a stage whose hooks are off, each with the stage and its frames in that."""
    if find := reporter.unhooked_stage:
        for thread, stack in stacks.items():
            if thread not in known and (found := find([frame for frame, _ in stack])):
                yield thread, *found


class StackGauge:
    def __init__(
        self, waiting_since: Callable[[], int | None] = _never, stepping_since: Callable[[], int | None] = _never
    ) -> None:
        """They say when the consumer, which is the calling thread, began a call or a step that has not ended."""
        self.consumer = threading.get_ident()
        self._waiting_since, self._stepping_since = waiting_since, stepping_since
        self._reporter: Reporter | None = None
        self._reported = self._turn = 0
        self._lines: list[SourceLine] = []

    def watch(self, reporter: Reporter) -> StackGauge:
        self._reporter = reporter
        reporter.gauges.append(self)
        reporter.stack_readers.insert(0, self._read)  # the loading soon takes the GIL back, and moves on
        if not stacks_are_safe():
            reporter.notice("This Python runs without the GIL, so stacks and hot lines are not taken.")
        return self

    def _areas(self, reporter: Reporter) -> dict[int, str]:
        areas = dict.fromkeys(tuple(reporter.busy), LOADING)
        if (drawing := reporter.drawing) is not None:
            areas[drawing] = SAMPLER
        elif not areas and (reporter.loads_in_consumer or reporter.is_in_loading_call()):
            areas[self.consumer] = LOADING
        elif self._stepping_since() is not None:
            areas[self.consumer] = STEP
        return areas

    def _stack_at_work(self, reporter: Reporter, thread: int, areas: dict[int, str]) -> list[LiveFrame]:
        stacks = reporter.connection.stacks
        stack = live_stack(stacks.get(thread, []))
        if areas[thread] != LOADING or not waits_for_threads(stack):
            return stack
        # The main thread trains, and those in `areas` are sampled by themselves.
        threads = [each for each in stacks if each not in (*areas, self.consumer, threading.main_thread().ident)]
        self._turn += 1
        first = self._turn * _MOST_HELPERS % len(threads) if len(threads) > _MOST_HELPERS else 0
        others = [live_stack(stacks[each]) for each in (threads[first:] + threads[:first])[:_MOST_HELPERS]]
        return continued(stack, others, self._turn) or stack

    def _read(self) -> None:
        if not ((reporter := self._reporter) and reporter.connection.stacks):
            return
        areas = self._areas(reporter)
        stages = {thread: open_stage(thread) for thread in areas}
        for thread, area in areas.items():
            stack = self._stack_at_work(reporter, thread, areas)
            self._add(reporter, read_stack(stack, area, stages[thread]), stack, stages[thread])
        unmarked = reporter.unmarked_threads()
        for thread, stage, depth in _unhooked(reporter, reporter.connection.stacks, {*reporter.busy, *unmarked}):
            stack = live_stack(reporter.connection.stacks[thread][:depth])
            self._add(reporter, read_stage(stack, stage), stack, stage)
        for thread, stage in unmarked.items():
            if thread not in areas:
                stack = live_stack(reporter.connection.stacks.get(thread, []))
                self._add(reporter, read_unmarked_stack(stack, stage), stack, stage)

    def _add(self, reporter: Reporter, found: Reading | None, stack: list[LiveFrame], stage: str | None) -> None:
        if found is None:
            return
        (sample, lines), weight = found, reporter.connection.periods_passed
        elsewhere = tuple(stack_marks.background_loaders)
        if reporter.loads_in_consumer and any(call.startswith(elsewhere) for call in sample.calls):
            return
        if reporter.has_stages and stage and sample.area == LOADING:
            sample = sample._replace(stage=stage)
            reporter.add_count("pipeline.stacks", weight)
            reporter.add_count("pipeline.in_python", weight * is_between_operations(*stack[0][:2]))
        reporter.add_stack(sample.key, weight)
        self._lines += lines

    def sample(self) -> None:
        lines, self._lines = self._lines, []
        if lines and self._reporter:
            self._reporter.tell_of(*lines)

    def report(self, reporter: Reporter) -> None:
        now = perf_counter_ns()
        since = self._waiting_since()
        step_since = self._stepping_since()
        since = since if since is not None and now - since > _STUCK_NS else None
        # A step may last for hours, so it is reported ever more rarely.
        is_long_step = step_since is not None and now - max(self._reported, step_since) > max(
            _STUCK_NS, (now - step_since) / 4
        )
        if not is_long_step:
            step_since = None
        stuck = {thread: name for thread, (name, began) in tuple(reporter.busy.items()) if now - began > _STUCK_NS}
        if since or step_since:
            stuck = {self.consumer: CONSUMER} | stuck
        if stuck and now - self._reported > _STUCK_NS:
            self._reported, current = now, take_snapshot()
            if since:
                unhooked = _unhooked(reporter, current, {*stuck, *reporter.busy})
                stuck |= {thread: f"{stage} ({thread_name(thread)})" for thread, stage, _ in unhooked}
            stacks = {name: frames.stack(current[thread][0][0]) for thread, name in stuck.items() if thread in current}
            reporter.emit({"type": "waiting", "since": since, "step_since": step_since, "stacks": stacks})
