"""The workers that one loader has started, as /proc shows them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence

from dltui.engine.outside.feeders import Feeder, could_be_feeder, count_batches
from dltui.engine.outside.pipes import Pipe, pipes_of
from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat
from dltui.frameworks.contract import Framework
from dltui.protocol.counters import CounterName

Tally = Counter[CounterName]

# Of crews that serve for less, some come and go unseen, and most of the others' requests only fill their window.
_LEAST_SERVICE_S = 0.25
_LONG_LIVED_S = 1.5
# Workers that have no batch to make or to give count as in use for this long after the last request.
_IN_USE_S = 1
_IN_USE_IF_PINNED_S = 30  # The pin thread takes the batches out of sight.


def _work_of(pid: int) -> dict[CounterName, float] | None:
    """All that a worker has done so far, under the names that a probe gives it."""
    stat = procfs.stat(pid)
    io = procfs.io(pid)
    if not (stat and io):
        return None
    work: dict[CounterName, float] = {"fetch.cpu": stat.cpu_s * 1e9, "fetch.disk": io.from_disk}
    if schedule := procfs.schedule(pid):
        return work | {"fetch.own_cpu": schedule.running_ns, "fetch.delay": schedule.delayed_ns}
    if main_thread := procfs.stat(pid, pid):  # A sandbox may leave only this coarser clock.
        return work | {"fetch.own_cpu": main_thread.cpu_s * 1e9}
    return None


def _is_at_work(pid: int) -> bool:
    """An idle worker polls for its next indices."""
    place = procfs.sleeps_in(pid)
    return bool(place) and b"poll" not in place


class Crew:
    def __init__(self, trainer: int, framework: Framework) -> None:
        self._framework = framework
        self.workers: list[Stat] = []
        self.feeders: list[Feeder] = []
        self.is_pinned = False
        self.asked_at = 0.0
        """When a batch was last asked of it."""
        self.has_delivered = True
        self.has_served = False
        """Whether it has been asked for batches for long enough that their count stands for the job's."""
        self._first_asked_at = 0.0
        self.busy: set[int] = set()
        """The workers that had a batch to make at the last look."""
        self.has_looked = False
        self._trainer = trainer
        self._results: Pipe | None = None
        self._indices: dict[int, Pipe] = {}
        self._shows_sleep = False
        self._work: dict[int, dict[CounterName, float]] = {}
        self._batches = self._looks = self._busy_looks = 0

    @property
    def pids(self) -> list[int]:
        return [each.pid for each in self.workers if each.is_alive]

    @property
    def pipes(self) -> list[Pipe]:
        return [*filter(None, [self._results]), *self._indices.values()]

    def find_pipes(self, earlier: Sequence[Pipe]) -> None:
        self._results, self._indices = pipes_of(self._trainer, self.pids, earlier)
        asleep = (procfs.sleeps_in(self._trainer, each.thread.pid) for each in self.feeders)
        self._shows_sleep = any(len(name) > 1 for name in (*asleep, *map(procfs.sleeps_in, self.pids)))

    def count(self) -> int:
        if not self.feeders:
            return 0
        batches = count_batches(self.feeders, self._framework)
        self._batches += batches
        if batches and not self.has_served:
            self._first_asked_at = self._first_asked_at or time.perf_counter()
            self.has_served = time.perf_counter() - self._first_asked_at >= _LEAST_SERVICE_S
        return batches

    def time_to_first_batch_s(self) -> float | None:
        """None until then. Polls come too seldom to time it, but the kernel notes when each thread starts.

        A worker starts a thread to send its first result, and the trainer one to send each worker its first request.
        """
        first = self.workers[0]
        threads = (procfs.stat(first.pid, each) for each in procfs.threads(first.pid) if each != first.pid)
        senders = [each.start for each in threads if each and could_be_feeder(first.pid, each, self._framework)]
        if not senders or len(self.feeders) < len(self.workers):
            return None
        return (max(min(senders), self.feeders[-1].thread.start) - first.start) * procfs.TICK_S

    def _is_in_use(self, has_batches_ready: bool) -> bool:
        if self.busy:
            return True
        if not self.asked_at:
            return False
        recently_s = _IN_USE_IF_PINNED_S if self.is_pinned else _IN_USE_S
        return has_batches_ready or time.perf_counter() - self.asked_at < recently_s

    def look(self, tally: Tally) -> None:
        """A worker that waits on a socket sleeps just as an idle one does, and only its backlog tells them apart."""
        backlogs = {pid: pipe.backlog() for pid, pipe in self._indices.items()}
        if all(each is None for each in backlogs.values()):
            return
        tally["seen.looks"] += 1
        tally["seen.behind"] += any(backlogs.values())
        is_ready = bool(self._results and self._results.backlog())
        tally["seen.unused"] += not (any(backlogs.values()) or self._is_in_use(is_ready))
        if self.is_pinned:
            tally["seen.unread"] += is_ready
        if not self._shows_sleep:
            self.busy = {pid for pid, backlog in backlogs.items() if backlog}
            return
        pids = self.pids
        self.busy = {pid for pid in pids if backlogs.get(pid) or _is_at_work(pid)}
        self.has_looked = True
        self._looks += 1
        self._busy_looks += len(self.busy)
        tally["seen.idle_looks"] += 1
        tally["seen.idle"] += 1 - len(self.busy) / max(len(pids), 1)  # type: ignore[assignment]
        if self._results and not self.is_pinned:
            place = procfs.sleeps_in(self._trainer)
            tally["seen.unpinned"] += 1
            tally["seen.ready"] += is_ready
            tally["seen.waiting"] += (b"poll" in place and not is_ready and bool(self.busy)) or b"unix_stream" in place

    def take_work(self, seconds: float, is_in_use: bool) -> Tally:
        """What the workers have done in that time, as a probe's counters. Their busy time is that of the looks."""
        before = self._work
        self._work = {pid: done for pid in self.pids if (done := _work_of(pid))}
        looks, busy = self._looks, self._busy_looks
        batches = self._batches
        self._looks = self._busy_looks = self._batches = 0
        if not looks and is_in_use and self.has_looked:  # with many workers, looks come less often than reports
            looks, busy = 1, len(self.busy)
        work = Tally()
        # What is seen of workers that come and go is too small a part, and would make them look idle.
        if looks and before and (self.has_served or self.workers[0].age_s > _LONG_LIVED_S):
            work.update({"fetch.wall": round(busy / looks * seconds * 1e9), "fetch.batches": batches})
            for pid in before.keys() & self._work.keys():
                for name in self._work[pid].keys() & before[pid].keys():
                    work[name] += round(self._work[pid][name] - before[pid][name])
        return work
