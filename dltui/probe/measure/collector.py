"""Timing Python's garbage collector.

Python discards what a collector's callback raises, and a signal handler may run in any Python code. A job's
KeyboardInterrupt could be lost that way, so the callback here is put together from built-in functions alone.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from operator import attrgetter
from time import perf_counter_ns
from types import SimpleNamespace
from typing import Any

from dltui.probe.safety.faults import ignoring
from dltui.probe.transport.reporter import Reporter

_MOST_PENDING = 8192
_LONG_NS = 30_000_000

NO_METER = SimpleNamespace(in_call_since=None)
turn = SimpleNamespace(meter=NO_METER)
"""`turn.meter` is that of the loader which this process called last."""

_starts: deque[tuple[int, int | None]] = deque(maxlen=_MOST_PENDING)
_stops: deque[int] = deque(maxlen=_MOST_PENDING)


def _logging(log: deque[Any], entries: Iterator[Any]) -> property:
    return property(partial(next, map(log.append, entries)))


class _Phases:
    """The collector calls `getattr(phases, "start", details)` before a collection, and the same with "stop" after."""

    start = _logging(
        _starts, zip(iter(perf_counter_ns, None), map(attrgetter("meter.in_call_since"), repeat(turn)), strict=False)
    )
    stop = _logging(_stops, iter(perf_counter_ns, None))


_CALLBACK: Any = partial(getattr, _Phases())


def stop_timing_collections() -> None:
    with ignoring(ValueError):
        gc.callbacks.remove(_CALLBACK)


class CollectorGauge:
    def __init__(self, reporter: Reporter, is_charged: Callable[[], bool] | None = None) -> None:
        """In a consumer, `is_charged` says whether the collections are this loader's. In a worker they all are."""
        self._reporter, self._is_charged = reporter, is_charged
        self._has_met_a_long_one = is_charged is None
        if is_charged is None or not any(each is _CALLBACK for each in gc.callbacks):
            stop_timing_collections()
            _starts.clear()
            _stops.clear()
            gc.callbacks.append(_CALLBACK)
        reporter.gauges.append(self)

    def sample(self) -> None:
        if self._is_charged is not None and not self._is_charged():
            return
        loading = stepping = 0
        while _stops and _starts:
            stop = _stops.popleft()
            if _starts[0][0] <= stop:  # otherwise its start has been dropped
                start, in_call_since = _starts.popleft()
                # The probe's own first objects can set off one full collection, which says nothing of the job.
                if stop - start > _LONG_NS and not self._has_met_a_long_one:
                    self._has_met_a_long_one = True
                elif self._is_charged is None or in_call_since is not None:
                    loading += stop - start
                else:
                    stepping += stop - start
        if loading:
            self._reporter.add_count("gc.loading", loading)
        if stepping:
            self._reporter.add_count("gc.step", stepping)

    def report(self, reporter: Reporter) -> None:
        pass
