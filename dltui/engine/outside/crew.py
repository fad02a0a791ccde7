"""The workers that one loader has started, as /proc shows them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from dltui.engine.outside.feeders import Feeder, count_batches
from dltui.engine.outside.pipes import Pipe, pipes_of
from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat
from dltui.frameworks.contract import Framework
from dltui.protocol.counters import CounterName

Tally = Counter[CounterName]


def _work_of(pid: int) -> dict[CounterName, float] | None:
    """All that a worker has done so far, under the names that a probe gives it."""
    schedule = procfs.schedule(pid)
    stat = procfs.stat(pid)
    io = procfs.io(pid)
    if not (schedule and stat and io):
        return None
    return {
        "fetch.cpu": stat.cpu_s * 1e9,
        "fetch.own_cpu": schedule.running_ns,
        "fetch.delay": schedule.delayed_ns,
        "fetch.disk": io.from_disk,
    }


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
        return batches

    def look(self, tally: Tally) -> None:
        """A worker that waits on a socket sleeps just as an idle one does, and only its backlog tells them apart."""
        backlogs = {pid: pipe.backlog() for pid, pipe in self._indices.items()}
        if all(each is None for each in backlogs.values()):
            return
        tally["seen.looks"] += 1
        tally["seen.behind"] += any(backlogs.values())
        if self._results and self.is_pinned:
            tally["seen.unread"] += bool(self._results.backlog())
        if not self._shows_sleep:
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
            is_ready = bool(self._results.backlog())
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
        if looks and before:
            work.update({"fetch.wall": round(busy / looks * seconds * 1e9), "fetch.batches": batches})
            for pid in before.keys() & self._work.keys():
                for name, amount in self._work[pid].items():
                    work[name] += round(amount - before[pid][name])
        return work
