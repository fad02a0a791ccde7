"""The figures for `--report-to`, and the choice of the one process that logs them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from dltui.analysis.job import Job as MeasuredJob
from dltui.analysis.waiting import loader_in_use, longest_waiting
from dltui.engine.job.watch import Job
from dltui.engine.system import procfs
from dltui.protocol.commands import TrackerFigures, WantFigures
from dltui.session.reading import Entry
from dltui.session.state import Node, Trial, is_training

_FIRST_RANKS_TURN_S = 5
_SILENT_FOR_S = 30
_MISSED_AFTER_S = 120


class _Sums(NamedTuple):
    calls: float = 0
    samples: float = 0
    seconds: float = 0
    wait_s: float = 0


class _Process(NamedTuple):
    pid: int
    rank: int | None
    """None for one without a loader, such as a launcher."""


def _sums_of(trial: Trial) -> _Sums:
    totals = trial.totals()
    return _Sums(totals.calls, totals.samples, totals.ns / 1e9, totals.wait_ns / 1e9)


def _steps(trials: list[Trial], main: Trial) -> float:
    """They run on when the job goes over to another training loader."""
    own = [each for each in trials if each.rank == main.rank]
    counted = [each for each in own if each.loader == main.loader or is_training(each.loader)]
    return sum(each.warmup_calls + each.totals().calls for each in counted)


class Readings:
    """Each one has the training loader's figures since the one before, on all of this machine's ranks."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._before: dict[int, _Sums] = {}

    def _since_last(self, trial: Trial) -> _Sums:
        before, now = self._before.get(trial.id, _Sums()), _sums_of(trial)
        return _Sums(*(later - earlier for later, earlier in zip(now, before, strict=True)))

    def _rates(self, ranks: list[Trial]) -> dict[str, float]:
        """They are left out while the loader is not in use, or a rank has yet to report."""
        news = [self._since_last(each) for each in ranks]
        if all(each.calls > 0 and each.seconds > 0 for each in news):
            self._before = {each.id: _sums_of(each) for each in ranks}
            return {
                "wait_share": max(each.wait_s / each.seconds for each in news),
                "wait_ms": max(1000 * each.wait_s / each.calls for each in news),
                "samples_per_s": sum(each.samples / each.seconds for each in news),
            }
        if any(each.waiting_since is not None for each in ranks):
            return {"wait_share": 1.0}
        return {}

    def take(self) -> TrackerFigures | None:
        trials = [each for each in self._node.trials if each.is_probed]
        job = MeasuredJob(Entry(each.id, each, self._node) for each in trials if not each.is_over)
        if not any(each.trial.rate for each in job.entries):
            return None
        main = loader_in_use(job.entries)
        if main is None or not is_training(main.trial.loader):
            main = job.main_loader()
        values = self._rates([each.trial for each in job.ranks(main).entries])
        if not values:
            return None
        if job.feeding(main):  # A thread that loads ahead waits all the time, and at no cost.
            values = {name: value for name, value in values.items() if not name.startswith("wait")}
        waiting, world = longest_waiting(job, main), job.world(main)
        if waiting and (waiting.matters or world.is_whole):
            values["lost_share"] = waiting.lost
        if not world.is_whole:
            values["unseen_ranks"] = world.size - world.seen
        step = _steps(trials, main.trial)
        return {"step": int(step), "values": {f"dltui/{name}": value for name, value in values.items()}}


class TrackerFeed:
    """Each process that has a run asks. Only the machine with rank 0 answers, and it prefers that rank."""

    def __init__(self, job: Job, tracker: str) -> None:
        self._job, self._tracker = job, tracker
        self._recorder = job.engine.recorder
        self._readings = Readings(self._recorder.node)
        self._chosen: _Process | None = None
        self._last_asked = 0.0
        self._has_run = self._has_answered = False
        self._said: set[str] = set()
        job.engine.on_figures = self._answer
        job.engine.on_tick.append(self._notice_absence)

    def _say_once(self, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._recorder.notice(f"--report-to {self._tracker}: {text}")

    def _measured_s(self) -> float:
        """How long rank 0 has been measured. It is 0 on the other machines."""
        starts = [each.measuring_since for each in self._recorder.node.trials if each.rank == 0]
        return max((self._recorder.now() - each for each in starts if each is not None), default=0)

    def _may_log(self, process: _Process) -> bool:
        """Whether this process gets the figures. Another takes over only for the same rank, as after a restart."""
        if self._chosen is None:
            return self._measured_s() > (0 if process.rank == 0 else _FIRST_RANKS_TURN_S)
        if process.pid == self._chosen.pid:
            return True
        is_silent = self._recorder.now() - self._last_asked > _SILENT_FOR_S
        return process.rank == self._chosen.rank and (is_silent or procfs.stat(self._chosen.pid) is None)

    def _answer(self, wish: WantFigures) -> TrackerFigures | None:
        self._has_run = True
        if wish["problem"]:
            self._say_once("problem", f"some figures are missing from the run, as the tracker raised {wish['problem']}")
        ranks = (each.ingest.trial.rank for each in self._job.loaders.values() if each.pid == wish["pid"])
        process = _Process(wish["pid"], min(ranks, default=None))
        if not self._may_log(process):
            return None
        self._chosen, self._last_asked = process, self._recorder.now()
        figures = self._readings.take()
        self._has_answered |= figures is not None
        return figures

    def _notice_absence(self) -> None:
        if not self._has_run and self._measured_s() > _MISSED_AFTER_S:
            self._say_once("absent", "the job has no such run so far, and dltui starts none.")

    def finish(self) -> None:
        ranks = {each.rank for each in self._recorder.node.trials}
        if self._has_answered or (ranks and 0 not in ranks):
            return
        if self._has_run:
            self._say_once("absent", "nothing was reported, as no loader was measured while the job's run was open.")
        else:
            self._say_once("absent", "nothing was reported, as the job had no such run open for a second or more.")


@contextlib.contextmanager
def feeding_a_tracker(job: Job, tracker: str | None) -> Iterator[None]:
    feed = TrackerFeed(job, tracker) if tracker else None
    yield
    if feed:
        feed.finish()
