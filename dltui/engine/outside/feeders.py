"""Counting batches. A trainer has a thread for each worker, which writes once for each batch that is asked of it."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat
from dltui.frameworks.contract import Framework

_LONGEST_SINGLE_WRITE = 16388  # multiprocessing writes the header of a longer message on its own
_TELLING_DIFFERENCE = 10  # Sizes that differ by fewer bytes cannot be told apart.
_TOLERANCE = 0.3
_STRAY_READS = 4  # the allocator reads a few of the kernel's settings, on whichever thread first needs them
_LIBRARY_THREADS = ("gloo", "cuda", "NCCL")  # Any framework may have these.


def could_be_feeder(pid: int, thread: Stat, framework: Framework) -> bool:
    if thread.name.startswith((*_LIBRARY_THREADS, *framework.helper_threads)):
        return False
    found = procfs.io(pid, thread.pid)
    return found is not None and found.writes > 0 and found.reads <= _STRAY_READS + found.writes // 10


class Feeder:
    def __init__(self, pid: int, thread: Stat, is_new: bool) -> None:
        """The earlier writes of a thread that is not new were made before the watching began."""
        self._pid = pid
        self.thread = thread
        self.is_gone = False
        self._writes = self._bytes = 0
        if not is_new and (first := procfs.io(pid, thread.pid)):
            self._writes, self._bytes = first.writes, first.bytes_written
        self._is_always_even = self._writes % 2 == 0
        self.batches = 0
        self.added = self.added_bytes = 0
        self.usual_bytes = 0.0

    def read(self) -> None:
        found = procfs.io(self._pid, self.thread.pid)
        self.is_gone, self.added = found is None, 0
        if found is None or found.writes <= self._writes:
            return
        mean = found.bytes_written / found.writes
        if self._is_always_even and found.writes % 2 and mean <= _LONGEST_SINGLE_WRITE:
            self._is_always_even = False
        writes_per_message = 1
        if mean > _LONGEST_SINGLE_WRITE or (self._is_always_even and 2 * mean > _LONGEST_SINGLE_WRITE):
            writes_per_message = 2
        if self._writes:
            self.usual_bytes = self._bytes / self._writes * writes_per_message
        self.added = found.writes // writes_per_message - self._writes // writes_per_message
        self.added_bytes = found.bytes_written - self._bytes
        self._writes, self._bytes = found.writes, found.bytes_written


def _each_has_written(feeders: Sequence[Feeder], size: int | None) -> bool:
    """Whether one of each feeder's latest messages had this size, as far as their bytes can tell."""
    if size is None or not all(each.added and each.usual_bytes for each in feeders):
        return False
    expected = sum(size - each.usual_bytes for each in feeders)
    found = sum(each.added_bytes - each.added * each.usual_bytes for each in feeders)
    return abs(expected) >= _TELLING_DIFFERENCE * len(feeders) and abs(found - expected) < _TOLERANCE * abs(expected)


def count_batches(feeders: Sequence[Feeder], framework: Framework) -> int:
    """The batches that one loader has asked for since the last count."""
    for feeder in feeders:
        feeder.read()
    resumes = _each_has_written(feeders, framework.resume_message_bytes)
    total = 0
    for feeder in feeders:
        batches = feeder.added
        if resumes or _each_has_written([feeder], framework.stop_message_bytes):
            batches -= 1
        feeder.batches += batches
        total += batches
    return total
