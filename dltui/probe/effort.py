"""Why a fetch took its time: computing, waiting for a core, or blocked on something else."""

from __future__ import annotations

import os
import resource
import threading
import time
from typing import NamedTuple

from dltui.probe.channel import Channel
from dltui.probe.faults import ignoring

COST_NS = 40_000
_BLOCK_BYTES = 512


def _numbers(path: str) -> list[int] | None:
    with ignoring(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return list(map(int, os.read(descriptor, 256).split())) or None
        finally:
            os.close(descriptor)
    return None


def _delay_ns() -> int | None:
    """How long this thread has been ready to run without a core."""
    numbers = _numbers("/proc/thread-self/schedstat")
    return numbers[1] if numbers else None


def anonymous_bytes() -> int | None:
    pages = _numbers("/proc/self/statm")
    return (pages[1] - pages[2]) * resource.getpagesize() if pages else None


class ThreadsGauge:
    """For loading that has no fetches to measure: the CPU time and the delay of the threads that do it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last: dict[int, list[int] | None] = {}

    def include_caller(self) -> ThreadsGauge:
        if (thread := threading.get_native_id()) not in self._last:
            self._last[thread] = _numbers("/proc/thread-self/schedstat")
        return self

    def sample(self) -> None:
        pass

    def report(self, channel: Channel) -> None:
        for thread, last in tuple(self._last.items()):
            if last and (now := _numbers(f"/proc/self/task/{thread}/schedstat")):
                self._last[thread] = now
                channel.add_count(f"{self._name}.own_cpu", now[0] - last[0])
                channel.add_count(f"{self._name}.delay", now[1] - last[1])
            elif last:
                del self._last[thread]


class Effort(NamedTuple):
    wall: int
    cpu: int
    """Of the whole process, since a fetch may hand its work to threads."""
    own_cpu: int
    delay: int | None
    disk: int

    @classmethod
    def now(cls) -> Effort:
        disk = resource.getrusage(resource.RUSAGE_SELF).ru_inblock * _BLOCK_BYTES
        return cls(time.perf_counter_ns(), time.process_time_ns(), time.thread_time_ns(), _delay_ns(), disk)

    def account(self, channel: Channel, weight: int) -> None:
        """Count what has been spent since."""
        for name, then, now in zip(self._fields, self, self.now(), strict=True):
            if then is not None and now is not None:
                channel.add_count(f"fetch.{name}", (now - then) * weight)
        channel.add_count("fetch.batches", weight)
