"""Readings for the timeline: how much of each moment a worker spent fetching, and the consumer waiting."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import perf_counter_ns, process_time_ns

from dltui.probe.measure.thread_times import main_thread_delay_ns
from dltui.probe.transport.reporter import Reporter


class LaneGauge:
    """The probe's thread reads running totals, so a fetch or a call pays nothing for it, and one that hangs shows."""

    def __init__(
        self,
        name: str,
        busy_ns: Callable[[int], int | None],
        slow_spans: Callable[[], list[tuple[int, int]]] | None = None,
    ) -> None:
        """`busy_ns` gives the total up to a moment, or None while the lane is out of use. A worker has `slow_spans`."""
        self._name = name
        self._busy_ns = busy_ns
        self._slow_spans = slow_spans
        self._readings: list[tuple[int, int | None, int]] = []
        self._delay_ns = main_thread_delay_ns() if slow_spans else None

    def watch(self, reporter: Reporter) -> None:
        reporter.gauges.append(self)
        reporter.lane_readers.append(self._read)

    def sample(self) -> None:
        pass

    def _read(self) -> None:
        now = perf_counter_ns()
        self._readings.append((now, self._busy_ns(now), process_time_ns() if self._slow_spans else 0))

    def report(self, reporter: Reporter) -> None:
        if len(self._readings) < 2:
            return
        readings, self._readings = self._readings, self._readings[-1:]
        if all(busy is None for _, busy, _ in readings):
            return
        before = self._delay_ns
        if before is not None:
            self._delay_ns = main_thread_delay_ns()
        delay_ns = None if before is None or self._delay_ns is None else self._delay_ns - before
        slow = self._slow_spans() if self._slow_spans else []
        reporter.emit(
            {
                "type": "lane",
                "name": self._name,
                "readings": readings,
                "delay_ns": delay_ns,
                "slow": slow,
                "pid": os.getpid(),
            }
        )
