"""Why a fetch took its time: computing, waiting for a core, or blocked on something else."""

from __future__ import annotations

import os
import resource
import threading
import time
from typing import NamedTuple

from dltui.probe.channel import Channel

COST_NS = 40_000
_BLOCK_BYTES = 512


def _numbers(path: str) -> list[int] | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return list(map(int, os.read(descriptor, 256).split())) or None
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None


def _delay_ns() -> int | None:
    """How long this thread has been ready to run without a core."""
    numbers = _numbers("/proc/thread-self/schedstat")
    return numbers[1] if numbers else None


def anonymous_bytes() -> int | None:
    pages = _numbers("/proc/self/statm")
    return (pages[1] - pages[2]) * resource.getpagesize() if pages else None


class ConsumerGauge:
    """For loading that has no fetches to measure: the CPU time and the delay of the thread that makes this."""

    def __init__(self) -> None:
        self._path = f"/proc/self/task/{threading.get_native_id()}/schedstat"
        self._last = _numbers(self._path)

    def sample(self) -> None:
        pass

    def report(self, channel: Channel) -> None:
        last, self._last = self._last, _numbers(self._path)
        if last and self._last:
            channel.add_count("consumer.own_cpu", self._last[0] - last[0])
            channel.add_count("consumer.delay", self._last[1] - last[1])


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
