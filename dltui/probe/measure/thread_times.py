"""What a stretch of loading did with its time: it computed, waited for a core, or was blocked on something else."""

from __future__ import annotations

import os
import resource
import threading
from time import perf_counter_ns, process_time_ns, thread_time_ns
from typing import NamedTuple

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.read_counts import own_reads
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.counters import CounterName

COST_NS = 40_000
"""What it takes to read the times before a stretch and after it."""
OF_FETCHES: tuple[CounterName, ...] = (
    *("fetch.wall", "fetch.cpu", "fetch.own_cpu", "fetch.delay", "fetch.disk", "fetch.batches"),
)
OF_CALLS: tuple[CounterName, ...] = ("call.wall", "call.cpu", "call.own_cpu", "call.delay", "call.disk", "call.batches")
OF_STEPS: tuple[CounterName, ...] = ("step.wall", "step.cpu", "step.own_cpu", "step.delay", "step.disk", "step.batches")
_BLOCK_BYTES = 512


def _numbers(path: str) -> list[int] | None:
    with ignoring(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            text = os.read(descriptor, 256)
            own_reads.bytes += len(text)
            return list(map(int, text.split())) or None
        finally:
            os.close(descriptor)
    return None


def thread_delay_ns() -> int | None:
    """How long this thread has been ready to run without a core."""
    numbers = _numbers("/proc/thread-self/schedstat")
    return numbers[1] if numbers else None


def main_thread_delay_ns() -> int | None:
    numbers = _numbers("/proc/self/schedstat")
    return numbers[1] if numbers else None


def anonymous_bytes() -> int | None:
    pages = _numbers("/proc/self/statm")
    if not pages:
        return None
    return (pages[1] - pages[2]) * resource.getpagesize()


def thread_name(ident: int) -> str:
    """`current_thread` would leave a native thread among the job's own, where `join` fails on it."""
    thread = vars(threading)["_active"].get(ident)
    return thread.name if thread else f"thread {ident:x}"


class PipelineThreads:
    """The CPU time and the delay of the threads that run a pipeline's stages."""

    def __init__(self) -> None:
        self.consumer: int | None = None
        """The `ident` of the thread that calls the loader, if that may run stages too."""
        self._last: dict[int, list[int] | None] = {}
        self._consumers: set[int] = set()

    def include_caller(self) -> None:
        if (thread := threading.get_native_id()) not in self._last:
            self._last[thread] = _numbers("/proc/thread-self/schedstat")
            if threading.get_ident() == self.consumer:
                self._consumers.add(thread)

    def report(self, reporter: Reporter) -> None:
        for thread, last in tuple(self._last.items()):
            if last and (now := _numbers(f"/proc/self/task/{thread}/schedstat")):
                self._last[thread] = now
                reporter.add_count("pipeline.own_cpu", now[0] - last[0])
                reporter.add_count("pipeline.delay", now[1] - last[1])
                if thread not in self._consumers:
                    reporter.add_count("pipeline.background_cpu", now[0] - last[0])
            elif last:
                del self._last[thread]


class ThreadTimes(NamedTuple):
    wall: int
    cpu: int
    """Of the whole process, since a fetch may hand its work to threads."""
    own_cpu: int
    delay: int | None
    disk: int

    @classmethod
    def now(cls) -> ThreadTimes:
        disk = resource.getrusage(resource.RUSAGE_SELF).ru_inblock * _BLOCK_BYTES
        return cls(perf_counter_ns(), process_time_ns(), thread_time_ns(), thread_delay_ns(), disk)

    def count_since(self, reporter: Reporter, names: tuple[CounterName, ...], weight: int) -> None:
        """`names` are the counters for these fields and then for the batches."""
        for name, then, now in zip(names, (*self, 0), (*self.now(), 1), strict=True):
            if then is not None and now is not None:
                reporter.add_count(name, (now - then) * weight)
