"""DALI times no operator, so the kernel is asked how long the threads ran that do their work."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Iterable
from typing import Any

from dltui.frameworks.stage import Stage
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.inspecting import attributes
from dltui.probe.transport.reporter import Reporter

_POOL_THREAD = re.compile(rb"\[DALI]\[TP\d+]Ex")  # The kernel keeps 15 characters of a name.


def all_threads() -> set[str]:
    with ignoring(OSError):
        return set(os.listdir("/proc/self/task"))
    return set()


def _read(thread: str, file: str) -> bytes:
    with ignoring(OSError), open(f"/proc/self/task/{thread}/{file}", "rb", buffering=0) as opened:
        return opened.read(256)
    return b""


def in_a_pool(threads: Iterable[str]) -> list[str]:
    return [each for each in threads if _POOL_THREAD.match(_read(each, "comm"))]


def _times(thread: str) -> tuple[int, int] | None:
    """How long it has run, and how long it has waited for a core."""
    numbers = _read(thread, "schedstat").split()
    return (int(numbers[0]), int(numbers[1])) if numbers else None


def can_be_timed(threads: list[str]) -> bool:
    return bool(threads) and _times(threads[0]) is not None


class PoolClock:
    """Passes the threads' time on to a stage, with one call for each batch that the pipeline has given."""

    def __init__(self, reporter: Reporter, stage: Stage, threads: list[str], pipeline: Any) -> None:
        self._reporter, self._stage = reporter, stage
        self._pipeline = weakref.ref(pipeline)
        self._last = {thread: _times(thread) for thread in threads}
        self._batches = self._batches_given()

    def _batches_given(self) -> int:
        return attributes(self._pipeline()).get("_consumer_iter", 0)

    def read(self) -> None:
        cpu = delay = 0
        for thread, last in self._last.items():
            self._last[thread] = now = last and _times(thread)
            if last and now:
                cpu, delay = cpu + now[0] - last[0], delay + now[1] - last[1]
        before, self._batches = self._batches, self._batches_given()
        calls = self._batches - before if self._batches >= before else self._batches  # `reset` counts from 0 again.
        if cpu:
            self._stage.add(calls, cpu + delay, cpu)
            self._reporter.add_count("pipeline.own_cpu", cpu)
            self._reporter.add_count("pipeline.delay", delay)
