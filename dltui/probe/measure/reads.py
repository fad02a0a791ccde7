"""What the loading reads from files and from the network, and for how long it waits.

Files are counted only within a fetch, which leaves out a worker's pipes and shared memory. Where samples wait for long,
each is also reported by itself, and the engine compares those of all workers.
"""

from __future__ import annotations

import resource
from collections.abc import Iterable
from time import perf_counter_ns, thread_time_ns
from typing import NamedTuple

from dltui.model.mounts import may_hold_data
from dltui.probe.measure.descriptors import Descriptors, Mounts, data_file_at
from dltui.probe.measure.sightings import opened_lately
from dltui.probe.measure.sockets import Connections, Traffic, host_of
from dltui.probe.measure.thread_times import thread_delay_ns
from dltui.probe.safety.read_counts import bytes_read
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.counters import Counts
from dltui.protocol.events import ReadPlace
from dltui.protocol.records import TimedRead

# Counting a fetch takes about 0.1 ms, so fetches that hardly wait are counted only this often.
_YOUNG_APART_NS, _APART_NS = 50_000_000, 300_000_000
_LEAST_BYTES = 512  # A fetch that reads less has met only the probe's own reads of /proc.
_LEAST_OF_OTHER_THREADS = 1 << 15  # They also hand batches over, which takes a few bytes.
_LONG_WAIT_NS = 4_000_000  # Beside a shorter wait, a reading after each sample would cost too much.
# Once a trial is no longer young, samples are followed for a part of each period. All workers share the clock.
_PERIOD_NS, _FOLLOWED_NS = 32 * 10**9, 4 * 10**9
# The descriptors are listed again after this many times as long as that took.
_YOUNG_PAUSE, _PAUSE = 1000, 20_000
_GLIMPSES_APART = 16  # Each lets go of the GIL, and may wait to get it back.
_MOST_READS, _MOST_NAMED = 256, 16


class _Moment(NamedTuple):
    at: int
    running_ns: int
    """On a core, or waiting for one."""
    own_bytes: int
    all_bytes: int
    """Of all threads, in a worker."""
    children: int
    """It rises whenever a child process ends."""

    @classmethod
    def now(cls, is_worker: bool) -> _Moment:
        own = bytes_read() or 0
        of_all = (bytes_read("self") or 0) if is_worker else own
        children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        delay_ns = thread_delay_ns() or 0
        return cls(perf_counter_ns(), thread_time_ns() + delay_ns, own, of_all, children)

    def waited_ns(self, before: _Moment) -> int:
        return max(0, self.at - before.at - (self.running_ns - before.running_ns))

    def file_bytes(self, before: _Moment) -> int:
        if self.children != before.children:  # Its pipe and its own libraries cannot be told from data.
            return 0
        own, of_all = self.own_bytes - before.own_bytes, self.all_bytes - before.all_bytes
        if of_all - own >= _LEAST_OF_OTHER_THREADS:
            return of_all
        return own if own >= _LEAST_BYTES else 0


class ReadMeter:
    """For the fetches of one process."""

    def __init__(self, reporter: Reporter, is_worker: bool = False) -> None:
        self.is_counting = self.follows_samples = False
        self._reporter = reporter
        self._is_worker, self._is_first = is_worker, True
        self._connections = Connections(is_shared=not is_worker)
        self._mounts = Mounts()
        self._next_descriptors: list[int] = []
        self._list_at = self._looks = self._fetches = 0
        self._began = self._last = _Moment(0, 0, 0, 0, 0)
        self._traffic = Traffic()
        self._received_by_last = 0
        self._wait_ns = 0.0
        """What a sample that reads has lately waited."""
        self._reads: list[TimedRead] = []
        self._reads_files = self._has_seen_a_file = False
        self._files: set[str] = set()
        self._peers: set[bytes] = set()

    def leave_out_inherited(self) -> None:
        """For a worker, before any of the user's code has run in it."""
        self._connections.leave_out(Descriptors.now().sockets)

    @property
    def wants_every_fetch(self) -> bool:
        if self._wait_ns < _LONG_WAIT_NS:
            return False
        return self._reporter.connection.is_young or perf_counter_ns() % _PERIOD_NS < _FOLLOWED_NS

    @property
    def is_due(self) -> bool:
        apart_ns = _YOUNG_APART_NS if self._reporter.connection.is_young else _APART_NS
        return perf_counter_ns() - self._began.at >= apart_ns or self.wants_every_fetch

    def begin_fetch(self) -> None:
        self._is_first, sockets = not self._list_at, []
        if perf_counter_ns() >= self._list_at:
            sockets = self._list_descriptors()
        self._traffic = Traffic()
        self._connections.take([*sockets, *self._next_descriptors], self._traffic)
        # All that a worker receives is the loading's, also between two fetches.
        if self._is_first or not self._is_worker:
            self._traffic = Traffic()
        self._received_by_last = self._traffic.received
        self._began = self._last = _Moment.now(self._is_worker)
        self.follows_samples = self.wants_every_fetch
        self.is_counting = True

    def _list_descriptors(self) -> list[int]:
        began, found = perf_counter_ns(), Descriptors.now()
        self._next_descriptors = found.next
        self._note_files(found.files)
        pause = _YOUNG_PAUSE if self._reporter.connection.is_young else _PAUSE
        self._list_at = began + pause * (perf_counter_ns() - began)
        return found.sockets

    def _note_files(self, paths: Iterable[str | None]) -> None:
        for path in paths:
            if path and len(self._files) < _MOST_NAMED and may_hold_data(path):
                self._files.add(path)
                self._has_seen_a_file = True

    def end_sample(self) -> None:
        before, self._last = self._last, _Moment.now(self._is_worker)
        self._connections.take(self._next_descriptors, self._traffic)
        # An encrypted connection is read like a file, and so shows in both.
        size = max(self._last.file_bytes(before), self._traffic.received - self._received_by_last)
        self._received_by_last = self._traffic.received
        if size and len(self._reads) < _MOST_READS and self.follows_samples:
            self._reads.append((before.at, self._last.waited_ns(before), size))

    def end_fetch(self, fetches: int, samples: int) -> None:
        """There have been so many `fetches`. This one stands for all since the last that was counted."""
        if not self.is_counting:
            return
        weight, self._fetches = max(1, fetches - self._fetches), fetches
        self.is_counting = False
        self.follows_samples &= self._last is self._began  # A dataset that loads whole batches has ended no sample.
        self.end_sample()
        self.follows_samples = False
        traffic, file_bytes = self._traffic, self._last.file_bytes(self._began)
        self._reads_files = file_bytes > 2 * traffic.received
        self._wait_ns = 0
        if file_bytes or traffic.received:
            self._wait_ns = self._last.waited_ns(self._began) / max(samples, 1)
        if self._is_first:  # What earlier fetches received is unknown.
            weight = 1
        network_weight = 1 if self._is_worker else weight
        counts: Counts = {
            "storage.batches": weight,
            "storage.file_bytes": file_bytes * weight,
            "storage.file_reads": max(samples, 1) * weight if file_bytes else 0,
            "storage.received": traffic.received * network_weight,
            "storage.requests": traffic.requests * network_weight,
            "storage.timed_requests": traffic.timed_requests,
            "storage.request_wall": traffic.request_ms * 1_000_000,
        }
        for name, amount in counts.items():
            if amount:
                self._reporter.add_count(name, amount)
        self._note_files(opened_lately())
        if len(self._peers) < _MOST_NAMED:
            self._peers |= traffic.peers

    def look(self) -> None:
        """From the probe's thread, at a moment that is left to chance."""
        if not self._reporter.busy:
            return
        if self.follows_samples:
            self._reporter.add_count("storage.looks", 1)
            self._reporter.add_count("storage.unanswered", self._connections.is_any_unanswered(self._next_descriptors))
        self._looks += 1
        if self._reads_files and (not self._has_seen_a_file or self._looks % _GLIMPSES_APART == 0):
            self._note_files(map(data_file_at, self._next_descriptors[:2]))

    def report(self) -> None:
        reads, self._reads = self._reads, []
        files, self._files = self._files, set()
        peers, self._peers = self._peers, set()
        places: dict[str, ReadPlace] = {each["name"]: each for each in map(self._mounts.place_of, tuple(files))}
        for host in filter(None, map(host_of, tuple(peers))):
            places[host] = {"name": host, "file_system": None, "is_disk": False}
        if reads or places:
            self._reporter.emit({"type": "reads", "reads": reads, "places": list(places.values())})
