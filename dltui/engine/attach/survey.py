"""All training jobs of this machine at once, from /proc alone, and the dltui sessions that run."""

from __future__ import annotations

import contextlib
import os
import pwd
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from dltui.analysis.from_outside import State, state_from_outside, worst_of
from dltui.analysis.job import Job
from dltui.analysis.ranks import latest_of_each_lane
from dltui.analysis.starvation import state_of_job
from dltui.engine.attach.limits import with_limits
from dltui.engine.client.running import RunningSession, running_sessions
from dltui.engine.outside.crew import Tally
from dltui.engine.outside.observer import Observer, Rounds, Span
from dltui.engine.outside.stillness import Stillness
from dltui.engine.system import processes, procfs
from dltui.engine.system.gpus import GpuReader
from dltui.engine.system.job_secrets import learn_from
from dltui.engine.system.memory import memory_of
from dltui.engine.system.training_jobs import Rank, TrainingJob, find_jobs
from dltui.engine.system.withheld import withheld_of
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.probe.job.gpu_events import gpu_choice
from dltui.report.job_list import JobRow
from dltui.session.reading import Session
from dltui.session.totals import Totals

_MIB = 1 << 20
_WINDOW_S = 12
_LEAST_S = 0.9  # No rate is given for a shorter time.
_PLENTY = 150  # After this many batches, looking on tells little more.
# Searching for jobs and reading their memory may each take this share of one core.
_SEARCH_SHARE = 0.003
_MEMORY_SHARE = 0.003
_LEAST_SEARCH_S = 2
_READ_PATIENCE_S = 0.5
_LEAST_QUIET_S = 4


def user_of(pid: int) -> str:
    uid = procfs.owner(pid)
    if uid is None:
        return ""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


class _RankWindow:
    def __init__(self, rank: Rank, table: processes.ProcessTable, gpus: GpuReader) -> None:
        self.observer = Observer(rank.process, table)
        self._stillness = Stillness(self.observer)
        pid = rank.process.pid
        self._read_gpu = gpus.of_process(pid, gpu_choice(procfs.environment(pid), pid))
        self.workers, self.world_size = rank.workers, rank.world_size
        self._gpu_readings: deque[tuple[float, float]] = deque()
        self._spans: deque[Span] = deque()
        self._tallies: deque[tuple[float, Tally]] = deque()

    def update(self) -> None:
        now = time.perf_counter()
        self._stillness.look(now)
        if span := self.observer.take_span(final=True):
            self._spans.append(span)
        self._tallies.append((now, self.observer.take_tally()[1]))
        while len(self._spans) > 1 and self._spans[0].until < now - _WINDOW_S:
            self._spans.popleft()
        while self._tallies[0][0] < now - _WINDOW_S:
            self._tallies.popleft()
        if crew := self.observer.crew:
            self.workers = len(crew.workers)
        if (busy := self._read_gpu()) is not None:
            self._gpu_readings.append((now, busy))
        while self._gpu_readings and self._gpu_readings[0][0] < now - _WINDOW_S:
            self._gpu_readings.popleft()

    @property
    def gpu_busy(self) -> float | None:
        if not self._gpu_readings:
            return None
        return fmean(busy for _, busy in self._gpu_readings)

    @property
    def batches(self) -> int:
        return sum(span.batches for span in self._spans)

    @property
    def rate(self) -> float | None:
        """0 once none has been asked for in a while, and None while too few batches have come to tell."""
        observer = self.observer
        now = time.perf_counter()
        quiet_s = now - (observer.asked_at or observer.began)
        if quiet_s > max(3 * observer.longest_gap_s, _LEAST_QUIET_S):
            # A rank that runs on may take its batches from a loader without workers.
            return 0 if observer.can_count and self._stillness.still_s(now) > _LEAST_QUIET_S / 2 else None
        if not self._spans:
            return None
        return self.batches / sum(span.until - span.since for span in self._spans)

    @property
    def state(self) -> State:
        counts = sum((tally for _, tally in self._tallies), Tally())
        counts["seen.batches"] = self.batches
        counts["seen.ns"] = round(sum(span.until - span.since for span in self._spans) * 1e9)
        gpu_idle = None if self.gpu_busy is None or self.rate == 0 else 1 - self.gpu_busy
        state = state_from_outside(Totals(counts={str(name): amount for name, amount in counts.items()}), gpu_idle)
        if state == "keeping_up" and self.rate == 0:
            return "unclear"
        return state


class _Used(NamedTuple):
    at: float
    cpu_s: float
    from_disk: int | None


class _JobWindow:
    def __init__(self, job: TrainingJob) -> None:
        self.job, self.ranks = job, dict[int, _RankWindow]()
        redact = Redactor()
        learn_from(redact, job.pids)
        self._command = redact.command(job.command)
        self._used: deque[_Used] = deque()
        self._memory: int | None = None
        self._memory_due = 0.0

    def _family(self) -> set[int]:
        """The job's processes, with the workers that have been started since the job was last searched for."""
        workers = (pid for rank in self.ranks.values() for crew in rank.observer.crews for pid in crew.pids)
        return {*self.job.pids, *workers}

    def _read_memory(self, family: set[int]) -> None:
        """Another user's memory maps are closed, so that figure leaves the workers out. A sandbox's job has none."""
        began = time.thread_time()
        found = memory_of(family)
        resident = (rank.observer.process.resident for rank in self.ranks.values())
        if found and found.private.keys() & self.ranks.keys():  # Only its launcher may be open to us.
            self._memory = found.total
        elif "pagemap" not in withheld_of(os.getpid()):
            self._memory = sum(resident)
        self._memory_due = time.perf_counter() + (time.thread_time() - began) / _MEMORY_SHARE

    def _note_usage(self, family: set[int], now: float) -> None:
        cpu_s = sum(each.cpu_s + each.reaped_cpu_s for each in procfs.stats(family))
        reads = [io.from_disk for io in map(procfs.io, family) if io]
        self._used.append(_Used(now, cpu_s, sum(reads) if any(map(procfs.io, self.ranks)) else None))
        while len(self._used) > 2 and self._used[0].at < now - _WINDOW_S / 2:
            self._used.popleft()

    def _cpu_cores(self) -> float | None:
        first, last = self._used[0], self._used[-1]
        if last.at - first.at < _LEAST_S:
            return None
        return max(0.0, last.cpu_s - first.cpu_s) / (last.at - first.at)

    def _disk_mb_per_s(self) -> float | None:
        first, last = self._used[0], self._used[-1]
        if last.at - first.at < _LEAST_S or first.from_disk is None or last.from_disk is None:
            return None
        return max(0, last.from_disk - first.from_disk) / _MIB / (last.at - first.at)

    def row(self) -> JobRow:
        now = time.perf_counter()
        family = self._family()
        self._note_usage(family, now)
        if now >= self._memory_due:
            self._read_memory(family)
        ranks = list(self.ranks.values())
        for rank in ranks:
            rank.update()
        head = self.job.process
        rates = [rank.rate for rank in ranks]
        gpus = [busy for rank in ranks if (busy := rank.gpu_busy) is not None]
        world_size = max(rank.world_size for rank in ranks)
        states = [rank.state for rank in ranks]
        if world_size > len(ranks):  # A rank on another machine may be starved.
            states.append("unclear")
        return JobRow(
            pid=head.pid,
            start=str(head.start),
            command=self._command,
            user=user_of(head.pid),
            age_s=head.age_s,
            ranks=len(ranks),
            world_size=world_size,
            workers=sum(rank.workers for rank in ranks),
            batches_per_s=None if None in rates else sum(filter(None, rates)),
            state=worst_of(states),
            cpu_cores=self._cpu_cores(),
            memory_mb=self._memory and self._memory / _MIB,
            disk_mb_per_s=self._disk_mb_per_s(),
            gpu_busy=fmean(gpus) if gpus else None,
        )


def _with_state_of(row: JobRow, job: Job) -> JobRow:
    """A session that reads stacks also sees a slow sampler, and a loader without workers."""
    entry = next((each for each in job.entries if each.trial.level == "stacks" and not each.trial.is_over), None)
    if entry is None or row.batches_per_s == 0 or (state := state_of_job(job, entry)) == "unclear":
        return row
    return replace(row, state=state)


def _with_figures_of(row: JobRow, session: Session) -> JobRow:
    """A probe knows better than /proc, and so do stacks."""
    with contextlib.suppress(UsageError):
        session.read(patience_s=_READ_PATIENCE_S)
    job = Job(session.entries())
    live = [each for each in latest_of_each_lane(job.entries) if each.trial.rate and not each.trial.is_over]
    if not (mains := [each for each in live if job.main_loader(each).trial is each.trial]):
        return _with_state_of(row, job)
    recents = [each.trial.recent() for each in mains]
    batches_per_s = row.batches_per_s
    if batches_per_s is None:
        batches_per_s = sum(each.batches_per_s or 0 for each in recents)
    return replace(
        row,
        ranks=row.ranks or len(mains),
        world_size=max(row.world_size or 1, job.world(mains[0]).size),
        workers=row.workers or sum(job.measures(each).workers for each in mains),
        batches_per_s=batches_per_s,
        state=worst_of(state_of_job(job, each) for each in mains),
        cpu_cores=row.cpu_cores or sum(each.cpu_cores or 0 for each in recents) or None,
        memory_mb=row.memory_mb or sum(each.trial.memory_peak or 0 for each in mains) / _MIB or None,
    )


class Survey:
    def __init__(self, reads_sessions: bool = True) -> None:
        self._reads_sessions = reads_sessions
        self._table = processes.ProcessTable()
        self._gpus = GpuReader()
        self._rounds = Rounds()
        self._jobs: dict[tuple[int, int], _JobWindow] = {}
        self._sessions: dict[Path, tuple[RunningSession, Session]] = {}
        self._search_due = 0.0

    def _search(self) -> None:
        began = time.thread_time()
        known, self._jobs = self._jobs, {}
        found = find_jobs()
        self._search_due = time.perf_counter() + max(_LEAST_SEARCH_S, (time.thread_time() - began) / _SEARCH_SHARE)
        self._table.refresh()
        for job in found:
            window = self._jobs[job.process.birth] = known.get(job.process.birth) or _JobWindow(job)
            window.job = job
            ranks = {rank.process.pid: rank for rank in job.ranks}
            window.ranks = {
                pid: window.ranks.get(pid) or _RankWindow(rank, self._table, self._gpus) for pid, rank in ranks.items()
            }
            for pid, rank in ranks.items():  # Only a search sees the workers that a change has added.
                window.ranks[pid].workers = rank.workers or window.ranks[pid].workers
        if not self._reads_sessions:
            return
        read = {folder: session for folder, (_, session) in self._sessions.items()}
        self._sessions = {
            each.folder: (each, read.get(each.folder) or Session(each.folder, last_start_only=True, spares_charts=True))
            for each in running_sessions()
        }

    def search_again(self) -> None:
        """The next `rows` searches for jobs, however lately that was done."""
        self._search_due = 0.0

    @property
    def jobs(self) -> list[TrainingJob]:
        """Those of the last search."""
        return [window.job for window in self._jobs.values()]

    @property
    def _ranks(self) -> list[_RankWindow]:
        return [rank for window in self._jobs.values() for rank in window.ranks.values()]

    @property
    def is_sure(self) -> bool:
        """Whether looking for longer would tell little more."""
        countable = (rank for rank in self._ranks if rank.workers and procfs.io(rank.observer.pid))
        return all(rank.batches >= _PLENTY for rank in countable)

    def watch(self, seconds: float) -> None:
        until = time.perf_counter() + seconds
        while (left_s := until - time.perf_counter()) > 0:
            self._rounds.make([rank.observer for rank in self._ranks])
            time.sleep(min(self._rounds.pause_s, left_s))

    def rows(self) -> list[JobRow]:
        """This user's jobs first, and of those the ones with workers. The oldest is at the top."""
        if time.perf_counter() >= self._search_due or any(rank.observer.is_gone for rank in self._ranks):
            self._search()
        rows, unclaimed = [], dict(self._sessions)
        for window in self._jobs.values():
            row = with_limits(window.row(), [rank.process.pid for rank in window.job.ranks])
            for running, session in self._sessions.values():
                if running.has(window.job):
                    row = _with_figures_of(replace(row, session=str(running.folder)), session)
                    unclaimed.pop(running.folder, None)
            rows.append(row)
        for running, session in unclaimed.values():
            if process := procfs.stat(running.job_pid or running.engine_pid):
                row = JobRow(
                    process.pid, None, running.command, user_of(process.pid), process.age_s, session=str(running.folder)
                )
                rows.append(_with_figures_of(row, session))
        return sorted(rows, key=lambda row: (row.user != user_of(os.getpid()), not row.workers, -row.age_s))
