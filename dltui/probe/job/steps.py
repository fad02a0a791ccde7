"""Whether a job's steps compute, wait for a core, or are blocked."""

from __future__ import annotations

import threading

from dltui.probe.measure import thread_times
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.thread_times import ThreadTimes
from dltui.probe.transport.reporter import Reporter

_BUDGET, _LONGEST_STRIDE = 0.0005, 100_000


class StepTimer:
    def __init__(self, reporter: Reporter) -> None:
        self.open: tuple[ThreadTimes, int, int] | None = None
        self._reporter = reporter
        self.sampling = Sampling(_BUDGET, _LONGEST_STRIDE)

    def begin(self) -> None:
        if weight := self.sampling.next_weight():
            self.sampling.note_cost(weight, thread_times.COST_NS)
            self.open = ThreadTimes.now(), weight, threading.get_ident()

    def end(self) -> None:
        opened, self.open = self.open, None
        if opened and opened[2] == threading.get_ident():
            opened[0].count_since(self._reporter, thread_times.OF_STEPS, opened[1])
