"""One rank of an attached job. What is seen of it from outside goes into a trial of its own, or into its probe's."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import os
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable

from dltui.analysis.from_outside import State, state_from_outside
from dltui.engine.attach import spy
from dltui.engine.attach.counting import CountSearch
from dltui.engine.attach.loop_watch import LoopWatch
from dltui.engine.attach.spied_stacks import Reading, StackReader
from dltui.engine.job.watch import Job
from dltui.engine.outside.crew import Crew, Tally
from dltui.engine.outside.observer import Observer
from dltui.engine.outside.stillness import Stillness
from dltui.engine.recording.ingest import TrialIngest
from dltui.engine.system import procfs
from dltui.engine.system.training_jobs import Rank, is_worker
from dltui.model.stack_samples import LOADING
from dltui.probe.job.gpu_events import gpu_choice
from dltui.protocol.events import CONSUMER, Ending, Level

_STALL_TOLD_EVERY_S, _STALL_READ_EVERY_S = 2, 20
_UNUSED_AFTER_S = 10
_MOST_PASSED_OVER = 16
_MOST_STUCK_WORKERS, _CARRIED_TURNS = 3, 4


def _is_probes_and_measuring(ingest: TrialIngest) -> bool:
    return ingest.trial.is_probed and ingest.trial.status == "measuring"


class AttachedRank:
    def __init__(self, job: Job, rank: Rank, source: str, loop: LoopWatch) -> None:
        self.process = rank.process
        self.pid = rank.process.pid
        self.number, self._world_size = rank.number, rank.world_size
        self.observer = Observer(rank.process, job.engine.sampler.table)
        self._job = job
        self._engine = job.engine
        self._source = source
        self._loop = loop
        self._key = f"outside/{self.pid}"
        self._own: TrialIngest | None = None
        self._reader = StackReader(rank.process)
        self._stillness = Stillness(self.observer)
        self._count_search = CountSearch(self.observer)
        self._no_workers: deque[int] = deque(maxlen=_MOST_PASSED_OVER)
        """The helpers that were last seen to load nothing."""
        self._told_at = self._read_at = 0.0
        self._loads_by_itself = False
        self._is_in_call: bool | None = None
        self._earlier_stacks: deque[tuple[int, Reading]] = deque(maxlen=_CARRIED_TURNS)
        """Workers' stacks, by pid. They go on to the probe's trial, so that it starts with the line at fault."""
        self._reading_stall: asyncio.Future[None] | None = None

    @property
    def is_seen_from_outside(self) -> bool:
        return self._own is not None

    @property
    def is_probed(self) -> bool:
        return any(each.pid == self.pid for each in self._job.loaders.values())

    @property
    def needs_watching(self) -> bool:
        return not self.observer.is_gone and (not self.is_probed or any(map(self._ingest_of, self.observer.crews)))

    @property
    def state(self) -> State:
        if self._own is None:
            return "unclear"
        return state_from_outside(self._own.trial.recent())

    @property
    def unprobed_workers(self) -> list[int]:
        """The workers without a probe, of the loader that is in use."""
        crew = self.observer.crew
        if crew and self._ingest_of(crew):
            return crew.pids
        return []

    @property
    def helpers(self) -> list[int]:
        """The processes that may load for a rank which waits for a loader, has no known workers and does not load."""
        reader, table = self._reader, self._engine.sampler.table
        if not (self._own and reader.has_seen_a_loader) or reader.has_seen_loading or self.observer.asked_at:
            return []
        python = procfs.link(f"/proc/{self.pid}/exe")
        others = (each for each in table.tree(self.pid) if each.pid != self.pid and each.pid not in self._no_workers)
        pythons = (each for each in others if procfs.link(f"/proc/{each.pid}/exe") == python and not is_worker(each))
        return [each.pid for each in sorted(pythons, key=lambda each: -each.cpu_s)]

    async def take_helpers_stacks(self, helper: int, stacks: Counter[spy.Stack]) -> None:
        reading = await asyncio.to_thread(self._reader.of_helper, stacks)
        if self._own and reading.stacks:
            self._log(self._own, reading)
        else:
            self._no_workers.append(helper)

    def _ingest_of(self, crew: Crew) -> TrialIngest | None:
        loaders = (each for each in self._job.loaders.values() if each.unprobed.intersection(crew.pids))
        return next((each.ingest for each in loaders), self._own)

    def begin(self, level: Level) -> None:
        engine, cores = self._engine, None
        with contextlib.suppress(OSError):
            cores = min(len(os.sched_getaffinity(self.pid)), engine.machine.cgroup.quota or os.cpu_count() or 1)
        trial = engine.recorder.begin_trial(
            {
                "type": "trial",
                "source": self._source,
                "kind": "dataloader",
                "rank": self.number,
                "loader": "all loaders",
                "knobs": {"workers": len(crew.pids) if (crew := self.observer.crew) else 0},
                "declared": [],
                "cores": cores,
                "level": level,
            }
        )
        self._own = engine.ingests[self._key] = TrialIngest(engine.recorder, trial, lambda record: None)
        self._own.record_setup({"type": "setup", "traits": {"world_size": self._world_size}, "sites": {}, "code": {}})
        self._own.take({"type": "measuring"}, time.perf_counter_ns())
        self._job.sample_usage(self._own, self.pid, gpu_choice(procfs.environment(self.pid), self.pid))

    def end(self, status: Ending) -> None:
        self._count_search.stop()
        if own := self._own:
            self.report(final=True)
            own.flush()
            own.record({"type": "end", "status": status})
            self._own = None
            del self._engine.ingests[self._key]

    def report(self, final: bool = False) -> None:
        observer, own = self.observer, self._own
        if own is None and not self.is_probed:  # what is seen is kept until it is known where it goes
            return
        seconds, tally = observer.take_tally()
        for crew in observer.crews:
            if ingest := self._ingest_of(crew):
                self._report_crew(ingest, crew, seconds)
        span = observer.take_span(final)
        if own is None:
            return
        self._log(own, Reading(tally))
        if span:
            since, until = (self._engine.recorder.seconds(round(each * 1e9)) for each in span[:2])
            own.record({"type": "batches", "since": since, "count": span.batches}, until)
        if (workers := self._workers_in_use()) not in (None, own.trial.knobs["workers"]):
            own.record({"type": "described", "knobs": {"workers": workers}})
        if not (final or observer.is_gone):
            self._notice_stall(own)
            if own.trial.level == "stacks":
                self._count_search.go_on()

    def _workers_in_use(self) -> int | None:
        """How many workers the loader in use has. None while they are starting, or between two epochs."""
        crew = self.observer.crew
        if crew and self._loads_by_itself and time.perf_counter() - crew.asked_at > _UNUSED_AFTER_S:
            return 0
        if crew and len(crew.feeders) == len(crew.workers):
            return len(crew.workers)
        return None

    def _report_crew(self, ingest: TrialIngest, crew: Crew, seconds: float) -> None:
        self._log(ingest, Reading(crew.take_work(seconds, is_in_use=crew is self.observer.crew)))
        if _is_probes_and_measuring(ingest):
            for earlier in [each for each in self._earlier_stacks if each[0] in crew.pids]:
                self._earlier_stacks.remove(earlier)
                self._log(ingest, earlier[1])
        first = 0
        if ingest is self._own:  # This trial has the workers of all loaders, so their numbers run on.
            crews = self.observer.crews
            first = sum(len(each.workers) for each in crews[: crews.index(crew)])
        for at, worker in enumerate(crew.workers):
            ingest.workers[worker.pid] = {
                "type": "worker",
                "id": first + at,
                "pid": worker.pid,
                "batches": crew.feeders[at].batches if at < len(crew.feeders) else None,
                "busy": worker.pid in crew.busy if crew.has_looked else None,
                "allocated": None,
            }

    @staticmethod
    def _log(ingest: TrialIngest, reading: Reading) -> None:
        if ingest.trial.is_over:
            return
        now = time.perf_counter_ns()
        counts = Tally({name: amount for name, amount in reading.counts.items() if amount})
        reading.setup["sites"] = {
            name: line for name, line in reading.setup["sites"].items() if name not in ingest.trial.sites
        }
        if reading.setup["traits"].items() <= ingest.trial.traits.items():
            reading.setup["traits"] = {}
        ingest.record_setup(reading.setup)
        if counts or reading.stacks:
            work = {"stages": [], "counts": dict(counts), "stacks": dict(reading.stacks)}
            ingest.take({"type": "work", "since": now, **work}, now)  # type: ignore[arg-type]

    async def take_consumers_stacks(self, stacks: Counter[spy.Stack]) -> None:
        reading = await asyncio.to_thread(self._reader.of_consumer, stacks, self.observer.asked_at is not None)
        if reading.counts["spied.waiting"]:
            self._loads_by_itself = any(key.startswith(LOADING) for key in reading.stacks)
        if self._own:
            self._log(self._own, reading)
        if self._reader.has_seen_a_loader or self.observer.asked_at is not None:
            self._loop.withdraw()
        else:
            await self._loop.take(stacks, self._reader)

    def taker_of_stacks(self, worker: int) -> Callable[[Counter[spy.Stack]], Awaitable[None]]:
        """The worker may have ended by the time that they come."""
        ingest = next(self._ingest_of(crew) for crew in self.observer.crews if worker in crew.pids)

        async def take(stacks: Counter[spy.Stack]) -> None:
            if ingest:
                reading = await asyncio.to_thread(self._reader.of_worker, stacks)
                if not _is_probes_and_measuring(ingest):
                    self._earlier_stacks.append((worker, copy.deepcopy(reading)))
                self._log(ingest, reading)

        return take

    def _stuck_since(self, own: TrialIngest) -> float | None:
        # Only a stack tells a rank that spins for the others from one that computes, or loads by itself.
        may_spin = self._world_size > 1 and own.trial.level == "stacks" and not self._loads_by_itself
        return self._stillness.since(time.perf_counter(), may_spin)

    def _notice_stall(self, own: TrialIngest) -> None:
        now, trial = time.perf_counter(), own.trial
        if (since := self._stuck_since(own)) is None:
            self._is_in_call, self._read_at = None, 0
            was_stuck = trial.waiting_since is not None or trial.stepping_since is not None or trial.stacks
            if was_stuck and self._stillness.has_gone_on(now):
                own.record({"type": "batches", "since": self._engine.recorder.now(), "count": 0})
            return
        if trial.level == "stacks" and now - self._read_at > _STALL_READ_EVERY_S:
            self._read_at = now
            self._reading_stall = asyncio.ensure_future(self._read_stall(own, since))
        elif now - self._told_at > _STALL_TOLD_EVERY_S:
            self._tell_stall(own, since, {})

    def _tell_stall(self, own: TrialIngest, since: float, stacks: dict[str, list[str]]) -> None:
        crew = self.observer.crew
        is_in_call = self._is_in_call
        if is_in_call is None and crew and crew.has_looked:
            is_in_call = bool(crew.busy)
        if is_in_call is None:
            return
        if is_in_call and self.observer.process.state == "R" and not any(each.busy for each in self.observer.crews):
            self._loads_by_itself = True
            return
        self._told_at = time.perf_counter()
        call = step = None
        if is_in_call:
            call = round(since * 1e9)
        else:
            step = round(since * 1e9)
        own.take({"type": "waiting", "since": call, "step_since": step, "stacks": stacks}, time.perf_counter_ns())

    async def _read_stall(self, own: TrialIngest, since: float) -> None:
        reading = Reading()
        stacks = {}
        workers = []
        if crew := self.observer.crew:
            workers = [(f"worker {at}", each.pid) for at, each in enumerate(crew.workers) if each.pid in crew.busy]
        for name, pid in [(CONSUMER, self.pid), *workers[:_MOST_STUCK_WORKERS]]:
            with contextlib.suppress(spy.SpyFailed, IndexError):
                stacks[name], is_in_call = await asyncio.to_thread(self._reader.standing, await spy.dump(pid), reading)
                if name == CONSUMER:
                    self._is_in_call = is_in_call
        if own is self._own and self._stuck_since(own) is not None:
            self._log(own, reading)
            self._tell_stall(own, since, stacks)
