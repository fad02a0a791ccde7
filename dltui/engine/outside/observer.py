"""One rank, watched from outside: its crews of workers, and the moments at which it asks for batches."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dltui.engine.outside.crew import Crew, Tally
from dltui.engine.outside.feeders import Feeder, could_be_feeder
from dltui.engine.system import procfs
from dltui.engine.system.processes import ProcessTable
from dltui.engine.system.procfs import Stat
from dltui.engine.system.training_jobs import framework_of, is_fork_server, is_worker
from dltui.frameworks.contract import Framework
from dltui.protocol.wire import ADDED_WORKER_NAME, KEEPER_NAME

_RESCAN_S = 2.0
_SOON_S = 0.1  # Rescans come this often while workers or threads come and go.
_UNSETTLED_S = 0.5
_LEAST_SPAN_S = 0.4
_LONGEST_SPAN_S = 3.0
_MANY_ROUNDS = 8
_QUIET_S = 2.0
_MOST_BETWEEN = 8  # The pin thread is among the first threads that start after the workers.
_POLL_S = 0.04
_LOOK_S = 0.1
_SHARE = 0.006  # Polling may take this share of one core.
_GOLDEN = 0.6180339887  # Multiples of the golden ratio never fall into a pattern.


class Span(NamedTuple):
    """Times are `perf_counter`'s."""

    since: float
    until: float
    batches: int


class BatchCounter(Protocol):
    def take(self) -> int | None:
        """The batches since the last call. None once it can count no more."""


class _Started(NamedTuple):
    """What one loader has started."""

    framework: Framework
    workers: list[Stat]
    feeders: list[Stat]
    other_threads: list[Stat]


class Observer:
    def __init__(self, process: Stat, table: ProcessTable) -> None:
        self.process = process
        self.pid = process.pid
        self._table = table
        self.crews: list[Crew] = []
        self.is_gone = False
        self.began = self._tallied_at = time.perf_counter()
        self.asked_at: float | None = None
        self.workers_asked_at: float | None = None
        self.longest_gap_s = 0.0
        self.counter: BatchCounter | None = None
        """What counts the batches of a loader without workers."""
        self.has_counted = False
        self._tally = Tally()
        self._threads: dict[int, Stat] = {}
        self._feeders: dict[int, Feeder] = {}
        self._arrivals: list[tuple[float, int]] = []
        """Moments since the last span ended, each with the batches up to then."""
        self._unsettled_until = self._rescan_due = 0.0
        self.poll()

    @property
    def crew(self) -> Crew | None:
        """The crew that is in use: the last to be asked, or after a pause one that still has work."""
        is_quiet = self._is_quiet
        return max(self.crews, key=lambda crew: (is_quiet and bool(crew.busy), crew.asked_at), default=None)

    @property
    def _is_quiet(self) -> bool:
        return time.perf_counter() - (self.asked_at or self.began) > _QUIET_S

    @property
    def can_count(self) -> bool:
        return any(crew.feeders for crew in self.crews)

    def poll(self) -> None:
        now, process = time.perf_counter(), procfs.reread(self.process)
        if not (process and process.is_alive):
            self.is_gone, self.crews = True, []
            return
        if process.threads != self.process.threads or any(each.is_gone for each in self._feeders.values()):
            self._unsettled_until = now + _UNSETTLED_S
            self._rescan_due = min(self._rescan_due, now)
        batches = self._count(now)
        if batches and self.counter:
            self.count_with(None)
        batches += self._count_without_workers()
        self.process = process
        if now >= self._rescan_due:
            is_unsettled = self._rescan(now) or now < self._unsettled_until
            self._rescan_due = now + (_SOON_S if is_unsettled else _RESCAN_S)
        if batches:
            self.longest_gap_s = max(self.longest_gap_s, now - (self.asked_at or self.began))
            self.asked_at = now
            if self._arrivals:
                batches += self._arrivals[-1][1]
            self._arrivals.append((now, batches))

    def _count(self, now: float) -> int:
        total = 0
        for crew in self.crews:
            if batches := crew.count():
                total += batches
                crew.asked_at = self.workers_asked_at = now
            if not crew.has_delivered and (seconds := crew.time_to_first_batch_s()) is not None:
                crew.has_delivered = True
                self._tally.update({"seen.starts": 1, "seen.starting": round(seconds * 1e9)})
        return total

    def count_with(self, counter: BatchCounter | None) -> None:
        """No span reaches across the change, as batches may have gone uncounted."""
        self.counter = counter
        self._arrivals.clear()

    def _count_without_workers(self) -> int:
        if self.counter is None:
            return 0
        if (batches := self.counter.take()) is None:
            self.count_with(None)
        return batches or 0

    def _has_added_workers(self, children: list[Stat]) -> bool:
        copies = (pid for each in children if each.name == KEEPER_NAME for pid in self._table.children(each.pid))
        return any(each.name == ADDED_WORKER_NAME for each in procfs.stats(copies))

    def _children(self) -> list[Stat]:
        """The processes that may be the rank's workers, or may become so."""
        self._table.refresh()
        children = procfs.stats(self._table.children(self.pid))
        if self._has_added_workers(children):
            return []  # The job's own are idle, and those that a change adds have no pipes.
        for server in [each for each in children if is_fork_server(each, self.process)]:
            children += procfs.stats(self._table.children(server.pid))
        return children

    def _rescan(self, now: float) -> bool:
        """Finds the crews anew. Returns whether more workers or feeders may be about to start."""
        children = self._children()
        workers = list(filter(is_worker, children))
        threads = procfs.threads(self.pid) if workers else []
        self._threads = {
            each: stat for each in threads if (stat := self._threads.get(each) or procfs.stat(self.pid, each))
        }
        self._feeders = {each: feeder for each, feeder in self._feeders.items() if each in self._threads}
        known, self.crews = self.crews, []
        for started in self._by_loader(workers):
            pids = {each.pid for each in started.workers}
            crew = next((each for each in known if pids.intersection(worker.pid for worker in each.workers)), None)
            self.crews.append(self._updated(crew, started, now))
        for crew in known:
            if crew not in self.crews and not crew.has_served:
                self._arrivals.clear()  # What was counted is only a part, so no rate rests on it.
        if any(not is_worker(each) and each.age_s < _RESCAN_S for each in children):
            return True
        return any(not crew.feeders and crew.workers[-1].age_s < _RESCAN_S for crew in self.crews)

    def _by_loader(self, workers: list[Stat]) -> list[_Started]:
        """A loader starts its workers, then its pin thread, and then a feeder for each worker."""
        loaders: list[_Started] = []
        for each in sorted([*workers, *self._threads.values()], key=lambda each: each.birth):
            if each.pid not in self._threads and (framework := framework_of(each)):
                if not loaders or loaders[-1].feeders:
                    loaders.append(_Started(framework, [], [], []))
                loaders[-1].workers.append(each)
            elif loaders and len(loaders[-1].feeders) < len(loaders[-1].workers):
                if each.pid in self._feeders or could_be_feeder(self.pid, each, loaders[-1].framework):
                    loaders[-1].feeders.append(each)
                else:
                    loaders[-1].other_threads.append(each)
        return loaders

    def _updated(self, crew: Crew | None, started: _Started, now: float) -> Crew:
        if crew is None or crew in self.crews:
            crew = Crew(self.pid, started.framework)
            crew.has_delivered = started.workers[0].age_s > now - self.began
        for thread in started.feeders:
            if thread.pid not in self._feeders:
                self._feeders[thread.pid] = Feeder(self.pid, thread, is_new=thread.age_s < now - self.began)
        before = crew.pids, crew.feeders
        crew.workers = started.workers
        crew.feeders = [self._feeders[each.pid] for each in started.feeders]
        if before != (crew.pids, crew.feeders) and crew.feeders:
            crew.find_pipes([pipe for each in self.crews for pipe in each.pipes])
        # A thread names itself a little late, so the names are read again.
        threads = (procfs.stat(self.pid, each.pid) for each in started.other_threads[:_MOST_BETWEEN])
        if not crew.is_pinned:
            crew.is_pinned = any(each and each.name == started.framework.pin_thread for each in threads)
        return crew

    def look(self) -> None:
        in_use = self.crew
        for crew in self.crews:
            if crew is in_use:
                crew.look(self._tally)
            elif self._is_quiet:
                crew.look(Tally())
            else:
                crew.busy = set()

    def take_span(self, final: bool = False) -> Span | None:
        """Workers deliver in rounds, so a span of whole rounds gives the rate best."""
        if len(self._arrivals) < 2 or not (self.counter or self.crew is None or self.crew.has_served):
            return None
        since, first = self._arrivals[0]
        latest, last = self._arrivals[-1]
        round_size = len(crew.workers) if (crew := self.crew) else 1
        whole = [at for at, (_, batches) in enumerate(self._arrivals) if at and (batches - first) % round_size == 0]
        is_overdue = latest - since > _LONGEST_SPAN_S or last - first >= _MANY_ROUNDS * round_size
        if not (whole or is_overdue) or (latest - since < _LEAST_SPAN_S and not final):
            return None
        end = max(whole, default=len(self._arrivals) - 1)
        until, reached = self._arrivals[end]
        del self._arrivals[:end]
        self.has_counted = True
        return Span(since, until, reached - first)

    def take_tally(self) -> tuple[float, Tally]:
        """The seconds since the last one, and what was seen in them."""
        now = time.perf_counter()
        tally, self._tally = self._tally, Tally()
        seconds, self._tallied_at = now - self._tallied_at, now
        tally["seen.watched"] = round(seconds * 1e9)
        return seconds, tally


class Rounds:
    """Polls observers as often as a small share of one core allows."""

    def __init__(self) -> None:
        self.pause_s = _POLL_S
        """Before the next round. It varies, or the looks could all fall into one phase of the training step."""
        self._count = 0
        self._look_due = 0.0
        self._cost_s = 0.0

    def make(self, observers: Sequence[Observer]) -> None:
        now, began = time.perf_counter(), time.thread_time()
        self._count += 1
        for observer in observers:
            observer.poll()
            if now >= self._look_due:
                observer.look()
        if now >= self._look_due:
            self._look_due = now + _LOOK_S - _POLL_S
        self._cost_s += (time.thread_time() - began - self._cost_s) / min(self._count + 8, 32)
        usual_s = max(_POLL_S, self._cost_s / _SHARE) if observers else _UNSETTLED_S
        self.pause_s = usual_s * (0.6 + self._count * _GOLDEN % 0.8)
