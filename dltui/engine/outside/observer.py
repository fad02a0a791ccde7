"""One rank, watched from outside: its crews of workers, and the moments at which it asks for batches."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from dltui.engine.outside.crew import Crew, Tally
from dltui.engine.outside.feeders import Feeder, could_be_feeder
from dltui.engine.system import procfs
from dltui.engine.system.processes import ProcessTable
from dltui.engine.system.procfs import Stat
from dltui.engine.system.training_jobs import is_fork_server, is_worker
from dltui.protocol.wire import ADDED_WORKER_NAME, KEEPER_NAME

_RESCAN_S, _SOON_S, _UNSETTLED_S = 2.0, 0.1, 0.5
_LEAST_SPAN_S, _LONGEST_SPAN_S, _MANY_ROUNDS = 0.4, 3.0, 8
_MOST_BETWEEN = 8
_POLL_S, _LOOK_S, _SHARE, _GOLDEN = 0.04, 0.1, 0.006, 0.6180339887


class Span(NamedTuple):
    """Times are `perf_counter`'s."""

    since: float
    until: float
    batches: int


class Observer:
    def __init__(self, process: Stat, table: ProcessTable) -> None:
        self.process, self.pid, self._table = process, process.pid, table
        self.crews: list[Crew] = []
        self.is_gone = False
        self.began = self._tallied_at = time.perf_counter()
        self.asked_at: float | None = None
        self.longest_gap_s = 0.0
        self._tally = Tally()
        self._threads: dict[int, Stat] = {}
        self._feeders: dict[int, Feeder] = {}
        self._arrivals: list[tuple[float, int]] = []
        """Moments since the last span ended, each with the batches up to then."""
        self._unsettled_until = self._rescan_due = 0.0
        self.poll()

    @property
    def crew(self) -> Crew | None:
        """The one that is in use."""
        return max(self.crews, key=lambda crew: crew.asked_at, default=None)

    @property
    def can_count(self) -> bool:
        return any(crew.feeders for crew in self.crews)

    def poll(self) -> None:
        now, process = time.perf_counter(), procfs.stat(self.pid)
        if not (process and process.is_alive and process.start == self.process.start):
            self.is_gone, self.crews = True, []
            return
        if process.threads != self.process.threads or any(each.is_gone for each in self._feeders.values()):
            self._unsettled_until, self._rescan_due = now + _UNSETTLED_S, min(self._rescan_due, now)
        self.process, batches = process, self._count(now)
        if now >= self._rescan_due:
            is_unsettled = self._rescan(now) or now < self._unsettled_until
            self._rescan_due = now + (_SOON_S if is_unsettled else _RESCAN_S)
        if batches:
            self.longest_gap_s = max(self.longest_gap_s, now - (self.asked_at or self.began))
            self.asked_at = now
            self._arrivals.append((now, batches + (self._arrivals[-1][1] if self._arrivals else 0)))

    def _count(self, now: float) -> int:
        total = 0
        for crew in self.crews:
            had_work = bool(crew.feeders) and all(each.batches for each in crew.feeders)
            if batches := crew.count():
                total, crew.asked_at = total + batches, now
                if had_work and not crew.has_delivered:  # the first writes only fill the window
                    crew.has_delivered = True
                    self._tally.update({"seen.starts": 1, "seen.starting": round(crew.workers[0].age_s * 1e9)})
        return total

    def _has_added_workers(self, children: list[Stat]) -> bool:
        copies = (pid for each in children if each.name == KEEPER_NAME for pid in self._table.children(each.pid))
        return any(each and each.name == ADDED_WORKER_NAME for each in map(procfs.stat, copies))

    def _workers(self) -> tuple[list[Stat], bool]:
        """And whether other children are so young that they may still become workers."""
        self._table.refresh()
        children = list(filter(None, map(procfs.stat, self._table.children(self.pid))))
        if self._has_added_workers(children):
            return (
                [],
                False,
            )  # The job's own are idle, and those that a change adds have no pipes.
        for server in [each for each in children if is_fork_server(each, self.process)]:
            children += filter(None, map(procfs.stat, self._table.children(server.pid)))
        are_starting = any(not is_worker(each) and each.age_s < _RESCAN_S for each in children)
        return list(filter(is_worker, children)), are_starting

    def _rescan(self, now: float) -> bool:
        """A loader starts its workers, then its pin thread, and then a feeder for each. Returns if more are due."""
        workers, are_starting = self._workers()
        threads = procfs.numbered(f"/proc/{self.pid}/task") if workers else []
        self._threads = {
            each: stat for each in threads if (stat := self._threads.get(each) or procfs.stat(self.pid, each))
        }
        self._feeders = {each: feeder for each, feeder in self._feeders.items() if each in self._threads}
        runs: list[tuple[list[Stat], list[Stat], list[Stat]]] = []
        for each in sorted([*workers, *self._threads.values()], key=lambda each: each.birth):
            if each.pid not in self._threads:
                runs += [([], [], [])] if not runs or runs[-1][1] else []
                runs[-1][0].append(each)
            elif runs and len(runs[-1][1]) < len(runs[-1][0]):
                is_feeder = each.pid in self._feeders or could_be_feeder(self.pid, each)
                runs[-1][1 if is_feeder else 2].append(each)
        known, self.crews = self.crews, []
        for own, feeders, others in runs:
            pids = {each.pid for each in own}
            crew = next((each for each in known if pids.intersection(worker.pid for worker in each.workers)), None)
            self.crews.append(self._updated(crew, own, feeders, others, now))
        return are_starting or any(not crew.feeders and crew.workers[-1].age_s < _RESCAN_S for crew in self.crews)

    def _updated(
        self, crew: Crew | None, workers: list[Stat], feeders: list[Stat], others: list[Stat], now: float
    ) -> Crew:
        if crew is None or crew in self.crews:
            crew = Crew(self.pid)
            crew.has_delivered = workers[0].age_s > now - self.began
        for thread in feeders:
            if thread.pid not in self._feeders:
                self._feeders[thread.pid] = Feeder(self.pid, thread, is_new=thread.age_s < now - self.began)
        before = crew.pids, crew.feeders
        crew.workers, crew.feeders = workers, [self._feeders[each.pid] for each in feeders]
        if before != (crew.pids, crew.feeders) and feeders:
            crew.find_pipes([pipe for each in self.crews for pipe in each.pipes])
        names = (
            procfs.stat(self.pid, each.pid) for each in others[:_MOST_BETWEEN]
        )  # a thread names itself a little late
        crew.is_pinned = crew.is_pinned or any(each and each.name == "pt_data_pin" for each in names)
        return crew

    def look(self) -> None:
        if crew := self.crew:
            crew.look(self._tally)

    def take_span(self, final: bool = False) -> Span | None:
        """Workers deliver in rounds, so a span of whole rounds gives the rate best."""
        if len(self._arrivals) < 2:
            return None
        (since, first), (latest, last) = self._arrivals[0], self._arrivals[-1]
        round_size = len(crew.workers) if (crew := self.crew) else 1
        whole = [at for at, (_, batches) in enumerate(self._arrivals) if at and (batches - first) % round_size == 0]
        is_overdue = latest - since > _LONGEST_SPAN_S or last - first >= _MANY_ROUNDS * round_size
        if not (whole or is_overdue) or (latest - since < _LEAST_SPAN_S and not final):
            return None
        del self._arrivals[: whole[-1] if whole else -1]
        return Span(since, self._arrivals[0][0], self._arrivals[0][1] - first)

    def take_tally(self) -> tuple[float, Tally]:
        """The seconds since the last one, and what was seen in them."""
        now, tally, self._tally = time.perf_counter(), self._tally, Tally()
        seconds, self._tallied_at = now - self._tallied_at, now
        tally["seen.watched"] = round(seconds * 1e9)
        return seconds, tally


class Rounds:
    """Polls observers as often as a small share of one core allows."""

    def __init__(self) -> None:
        self.pause_s = _POLL_S
        """Before the next round. It varies, or the looks could all fall into one phase of the training step."""
        self._count, self._look_due, self._cost_s = 0, 0.0, 0.0

    def make(self, observers: Sequence[Observer]) -> None:
        now, began = time.perf_counter(), time.thread_time()
        self._count += 1
        for observer in observers:
            observer.poll()
            if now >= self._look_due:
                observer.look()
        self._look_due = now + _LOOK_S - _POLL_S if now >= self._look_due else self._look_due
        self._cost_s += (time.thread_time() - began - self._cost_s) / min(self._count + 8, 32)
        usual_s = max(_POLL_S, self._cost_s / _SHARE) if observers else _UNSETTLED_S
        self.pause_s = usual_s * (0.6 + self._count * _GOLDEN % 0.8)
