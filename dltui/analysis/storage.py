"""What a loader reads, and whether latency or bandwidth holds it back. docs/storage.md gives the reasoning.

A long wait for the first byte does not prove latency, as a queue for a full link comes before the first byte too. Nor
does a time that grows with the size prove bandwidth, as each connection may have a limit of its own.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dltui.analysis.job import Job
from dltui.analysis.measures import BUSY, Measures, fraction
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.units import megabytes_per_s, number, percent, plural, seconds
from dltui.protocol.events import ReadPlace
from dltui.session.reading import Entry
from dltui.session.totals import Totals

Limit = Literal["latency", "bandwidth"]

_IN_MEMORY = ("tmpfs", "ramfs")
_LAYERED = "overlay"  # What lies under it is unknown, and is mostly a local disk.
_MOSTLY = 0.6
_SAME_BYTES = 0.15  # Two counts of the same bytes may differ by this share.
_NOT_ALL_CACHED = 0.05  # With a smaller share of the bytes from a local disk, a wait is for something else.
_LEAST_WINDOWS, _LEAST_LOOKS = 3, 40
_FEW_WINDOWS, _SOME_READS = 0.2, 0.05
_STANDARD_ERRORS = 3
_HALF_IDLE = 0.5
# Two trials are compared if one has this many times as many reads under way.
_MORE_AT_ONCE = 1.4
_NO_FASTER, _FASTER = 1.15, 1.35
_AS_LONG, _QUEUED = 1.2, 1.5  # These are how many times as long a read takes among more others.


class Verdict(NamedTuple):
    limit: Limit | None = None
    because: str = ""
    """What was observed, as a clause."""


@dataclass(frozen=True)
class Storage:
    """For one rank. None is what could not be told."""

    bytes_per_s: float
    reads_per_s: float | None
    read_ms: float | None
    cached_share: float | None
    places: list[str]
    limit: Limit | None
    evidence: str | None
    """For the limit."""
    is_waited_for: bool
    """Whether the reads may explain the loading's time off the CPU."""


def alike_trials(job: Job, own: Measures, but_for: Collection[str]) -> list[Measures]:
    """This loader's trials that ran long enough, and that differ from this one in no other settings than these."""

    def likeness(entry: Entry) -> object:
        return entry.trial.source, {name: value for name, value in entry.trial.knobs.items() if name not in but_for}

    alike = [job.measures(each) for each in job.trials_of(own.entry) if likeness(each) == likeness(own.entry)]
    return [each for each in alike if each.is_enough]


def storage_trials(job: Job, own: Measures) -> list[Measures]:
    """This loader's trials that differ only in how far it loads ahead, from the fewest workers to the most."""
    alike = alike_trials(job, own, but_for=("workers", "prefetch", "persistent"))
    return sorted((each for each in alike if each.wall), key=lambda each: each.workers)


def _without_the_network(read: float, received: float) -> float:
    """An encrypted connection is read like a file, and so is a download that was saved first."""
    if read >= (1 - _SAME_BYTES) * received:
        read -= received
    return read if read > _SAME_BYTES * received else 0


class _Reading:
    """One trial's amounts, for each batch."""

    def __init__(self, facts: Measures) -> None:
        self.facts = facts
        count, places = facts.totals.count, facts.trial.traits.get("places_read", [])
        batches = count("storage.batches")
        self.mounts = [each for each in places if each["file_system"] is not None]
        self.hosts = [each for each in places if each["file_system"] is None]
        self.received, self.requests = (
            fraction(count(name), batches) for name in ("storage.received", "storage.requests")
        )
        self.from_files = self.file_reads = self.from_disk = 0.0
        if self.mounts:  # Without a file, what the loading read came through a pipe.
            self.from_files = _without_the_network(fraction(count("storage.file_bytes"), batches), self.received)
            self.file_reads = fraction(count("storage.file_reads"), batches) if self.from_files else 0
            self.from_disk = facts.disk_bytes / facts.batches
        self.bytes = self.received + max(self.from_files, self.from_disk)
        self.blocked_ns = facts.blocked / facts.batches
        self.batches_per_s = facts.totals.batches_per_s or 0.0
        self.at_once = self.blocked_ns * self.batches_per_s / 1e9

    @property
    def places(self) -> list[ReadPlace]:
        """A file that is only held open, or a host that was only greeted, is not among them."""
        least = 0.01 * self.bytes
        mounts = self.mounts if self.bytes - self.received > least else []
        return mounts + (self.hosts if self.received > least else [])

    @property
    def cached_share(self) -> float | None:
        is_told = all(each["is_disk"] or each["file_system"] in _IN_MEMORY for each in self.places)
        if not (is_told and self.from_files):
            return None
        return max(0.0, 1 - self.from_disk / self.from_files)

    @property
    def _waits_for_files(self) -> bool:
        is_local = (each["is_disk"] or each["file_system"] in (*_IN_MEMORY, _LAYERED) for each in self.mounts)
        return self.from_files > 0 and (self.from_disk > _NOT_ALL_CACHED * self.from_files or not all(is_local))

    @property
    def read_ns(self) -> float | None:
        """The kernel times a request. Of a file, only the loading's time off the CPU is known."""
        count = self.facts.totals.count
        if self.received > self.from_files:
            return (
                count("storage.request_wall") / count("storage.timed_requests")
                if count("storage.timed_requests")
                else None
            )
        if self.file_reads and (self._waits_for_files or self.blocked_ns < 0.1 * self.facts.batch_s * 1e9):
            return self.blocked_ns / self.reads
        return None

    @property
    def reads(self) -> float:
        return self.file_reads + self.requests

    @property
    def may_explain_the_wait(self) -> bool:
        """A stream and a mapped file are not timed."""
        if (read_ns := self.read_ns) is None:
            return self.received > self.from_files or self.from_disk > self.from_files
        return read_ns * self.reads >= _MOSTLY * self.blocked_ns

    @property
    def is_held_back(self) -> bool:
        """Whether the job waits for loading that mostly waits for its reads, and not for a core, a lock or a sleep."""
        facts = self.facts
        is_starved = facts.wait >= HARDLY_WAITS and facts.worker_load >= BUSY
        return is_starved and self.may_explain_the_wait and facts.blocked >= 0.5 * facts.wall > 0


def _across_trials(own: _Reading, others: Sequence[_Reading]) -> Verdict | None:
    """None if no trial had clearly more reads under way, or clearly fewer."""
    more = [each for each in others if each.at_once >= _MORE_AT_ONCE * own.at_once]
    fewer = [each for each in others if own.at_once >= _MORE_AT_ONCE * each.at_once]
    if not (more or fewer):
        return None
    low, high = (own, more[0]) if more else (fewer[-1], own)
    speed_up, slowing = high.batches_per_s / low.batches_per_s, high.blocked_ns / low.blocked_ns
    rates = [megabytes_per_s(each.bytes * each.batches_per_s) for each in (low, high)]
    because = f"it gave {rates[0]} to {plural(low.facts.workers, 'worker')}, and {rates[1]} to {high.facts.workers}"
    if speed_up < _NO_FASTER or (high is own and slowing >= _QUEUED):
        return Verdict("bandwidth", because)
    if slowing < 1 / _AS_LONG:  # A cache has warmed, or the storage has changed.
        return Verdict()
    if speed_up >= _FASTER and (low is own or slowing <= _AS_LONG):
        return Verdict("latency", because)
    return Verdict()


def _most_ms_per_kb(totals: Totals) -> float:
    """The most that a read's size adds to its own wait or to the next one's. No shared link is slower than that."""
    count = totals.count
    if count("reads.size_size") <= 0:
        return math.inf
    slope = max(abs(count("reads.size_wait")), abs(count("reads.earlier_size_wait"))) / count("reads.size_size")
    unexplained = max(0.0, count("reads.wait_wait") - slope**2 * count("reads.size_size"))
    freedom = count("reads.compared") - count("reads.windows") - 1
    return slope + _STANDARD_ERRORS * math.sqrt(unexplained / freedom / count("reads.size_size"))


def _within_the_trial(own: _Reading, ranks: int) -> Verdict:
    facts = own.facts
    count = facts.totals.count
    if (windows := count("reads.windows")) < _LEAST_WINDOWS:
        return Verdict()
    # Workers also end evenly if they take turns on full cores.
    has_cores = facts.delay < 0.25 * facts.wall and facts.all_cpu < 0.7 * facts.cores * facts.totals.ns
    if count("reads.in_turn") >= _MOSTLY * windows and has_cores:
        return Verdict("bandwidth", "the workers' reads are served in turn, each after the one before it")
    if count("reads.in_turn") > _FEW_WINDOWS * windows:
        return Verdict()
    if _most_ms_per_kb(facts.totals) * own.bytes * own.batches_per_s * ranks / 1e6 < _HALF_IDLE:
        return Verdict("latency", "a large read takes hardly longer than a small one")
    looks_at_waits = count("storage.looks") * facts.blocked / facts.wall
    # Another rank's reads would hide that they are served in turn.
    are_side_by_side = ranks == 1 and count("reads.side_by_side") >= _MOSTLY * windows
    has_room = count("reads.close") >= _SOME_READS * count("reads.compared")
    is_before_first_byte = looks_at_waits >= _LEAST_LOOKS and count("storage.unanswered") >= 0.75 * looks_at_waits
    if are_side_by_side and has_room and is_before_first_byte:
        return Verdict("latency", "reads do not hold each other up, and most of their time is before the first byte")
    return Verdict()


def _verdict(job: Job, own: _Reading) -> Verdict:
    if not own.is_held_back:
        return Verdict()
    others = [_Reading(each) for each in storage_trials(job, own.facts) if each.trial is not own.facts.trial]
    within = _within_the_trial(own, job.world(own.facts.entry).size)
    across = _across_trials(own, [each for each in others if each.is_held_back])
    if across is None or (across.limit is None and within.limit == "bandwidth"):
        return within
    return across


def storage_of(job: Job, facts: Measures) -> Storage | None:
    """None unless a DataLoader was seen to read from a file or a host."""
    own = _Reading(facts)
    if not (own.places and own.batches_per_s):
        return None
    verdict, read_ns = _verdict(job, own), own.read_ns
    return Storage(
        bytes_per_s=own.bytes * own.batches_per_s,
        reads_per_s=own.reads * own.batches_per_s or None,
        read_ms=read_ns and read_ns / 1e6,
        cached_share=own.cached_share,
        places=sorted(each["name"] for each in own.places),
        limit=verdict.limit,
        evidence=verdict.because or None,
        is_waited_for=own.may_explain_the_wait,
    )


def limit_of(job: Job, facts: Measures) -> Limit | None:
    storage = storage_of(job, facts)
    return storage.limit if storage else None


def in_words(storage: Storage) -> str:
    """A sentence with its figures."""
    places = ", ".join(storage.places[:2])
    if len(storage.places) > 2:
        places += f" and {len(storage.places) - 2} more"
    words = f"It reads {megabytes_per_s(storage.bytes_per_s)} from {places}"
    if storage.reads_per_s and storage.read_ms:
        words += f", in {number(storage.reads_per_s)} reads a second of {seconds(storage.read_ms / 1e3)} each"
    if storage.cached_share is not None:
        words += f", {percent(storage.cached_share)} of it from the page cache"
    return f"{words}."
