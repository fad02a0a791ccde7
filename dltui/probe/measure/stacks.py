"""Light stack sampling: the hottest lines while loading goes on, and where each thread stands when it does not."""

from __future__ import annotations

import gc
import operator
import sys
import threading
from collections.abc import Callable
from itertools import chain
from time import perf_counter_ns
from types import FrameType

from dltui.model.stack_samples import LOADING, SAMPLER, STEP
from dltui.probe.measure import stack_marks
from dltui.probe.measure.spans import open_stage
from dltui.probe.measure.stack_reading import copy_stack, read_stack
from dltui.probe.safety import frames
from dltui.probe.transport.pacing import switch_interval
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import CONSUMER

_STUCK_NS = 2 * 10**9


def _current_frames() -> dict[int, FrameType]:
    if sys.version_info[:2] != (3, 11):
        return sys._current_frames()
    # On Python 3.11, a collection inside that call can deadlock the interpreter (CPython gh-106883). The collector is
    # paused and resumed within one call into C, so that the job cannot run, switch it off or fork in between.
    call = vars(operator)["call"]
    steps = {True: (gc.disable, sys._current_frames, gc.enable), False: (sys._current_frames,)}
    results = list(map(call, chain.from_iterable(map(steps.__getitem__, map(call, [gc.isenabled])))))
    return results.pop(len(results) // 2)


def stacks_are_safe() -> bool:
    """Whether the GIL is on. Without it, reading the frames of a running thread can crash the interpreter."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _others_frames() -> dict[int, FrameType]:
    current = _current_frames() if stacks_are_safe() else {}
    current.pop(threading.get_ident(), None)  # this frame holds them all, in a cycle that would keep batches alive
    return current


def _never() -> None:
    return None


class StackGauge:
    def __init__(
        self, waiting_since: Callable[[], int | None] = _never, stepping_since: Callable[[], int | None] = _never
    ) -> None:
        """They say when the consumer, which is the calling thread, began a call or a step that has not ended."""
        self.consumer = threading.get_ident()
        self._waiting_since, self._stepping_since = waiting_since, stepping_since
        self._reporter: Reporter | None = None
        self._reported = 0

    def watch(self, reporter: Reporter) -> StackGauge:
        self._reporter = reporter
        reporter.gauges.insert(0, self)  # the loading soon takes the GIL back, and moves on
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

    def sample(self) -> None:
        if not ((reporter := self._reporter) and (areas := self._areas(reporter))):
            return
        current = _others_frames()
        stacks = {thread: (copy_stack(current.get(thread)), open_stage(thread)) for thread in areas}
        switch_interval.restore()
        found = [read_stack(stack, areas[thread], stage) for thread, (stack, stage) in stacks.items()]
        del current, stacks  # the frames hold batches, and reading a source file may take long
        elsewhere = tuple(stack_marks.background_loaders)
        for sample, lines in filter(None, found):
            if reporter.loads_in_consumer and any(call.startswith(elsewhere) for call in sample.calls):
                continue
            reporter.add_stack(sample.key, reporter.connection.periods_passed)
            if lines:
                reporter.tell_of(*lines)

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
            self._reported, current = now, _others_frames()
            stacks = {name: frames.stack(current[thread]) for thread, name in stuck.items() if thread in current}
            reporter.emit({"type": "waiting", "since": since, "step_since": step_since, "stacks": stacks})
