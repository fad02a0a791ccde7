"""Finding the training jobs on this machine, each with its ranks gathered."""

from __future__ import annotations

import os
import re
import signal
import socket
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from dltui.engine.system import idleness, procfs
from dltui.engine.system.procfs import Stat
from dltui.frameworks.contract import Framework
from dltui.frameworks.discovery import installed
from dltui.model.errors import UsageError
from dltui.model.training_libraries import TRAINING_LIBRARIES
from dltui.model.world import given_world_size
from dltui.protocol.records import JobIdentity
from dltui.protocol.wire import ADDED_WORKER_NAME, KEEPER_NAME, RANK_VARIABLES

_LAUNCHER = re.compile(
    r"(^|/| -m )(torchrun|torch\.distributed\.(run|launch)|accelerate(-launch| launch|\.commands\.launch)"
    r"|deepspeed(\.launcher\.\w+)?|mpirun|mpiexec\S*|orterun|prterun)( |$)"
)
_OWN = re.compile(r"from dltui\.(engine\.main|trial\.\w+) import main")
_OF_MULTIPROCESSING = re.compile(r"from multiprocessing\.(spawn|forkserver|resource_tracker) import")
_CRASH_REPORTERS_SIGNAL = 1 << (signal.SIGILL - 1)
_RENDEZVOUS = ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")


@dataclass(frozen=True)
class Rank:
    process: Stat
    number: int
    workers: int
    world_size: int = 1
    """How many ranks its job has on all machines, as far as the environments show."""


@dataclass(frozen=True)
class TrainingJob:
    process: Stat
    """Its launcher, or else its first rank."""
    command: list[str]
    ranks: list[Rank]
    pids: frozenset[int]
    """The pids of all of its processes."""

    @property
    def identity(self) -> JobIdentity:
        return {"host": socket.gethostname(), "pid": self.process.pid, "start": str(self.process.start)}


def _claiming(process: Stat) -> Framework | None:
    return next((framework for framework in installed() if framework.is_worker(process)), None)


def _without_crash_reporter(process: Stat) -> Stat:
    return process._replace(caught=process.caught & ~_CRASH_REPORTERS_SIGNAL)


def _under_a_crash_reporter(process: Stat) -> Framework | None:
    """A crash reporter, such as faulthandler, blurs the signals that tell a worker without a name.

    It is still one if it has set up a handler that its parent lacks, and shares two queues with that parent.
    """
    framework = _claiming(_without_crash_reporter(process))
    parent = procfs.stat(process.parent) if framework else None
    if parent is None or _claiming(_without_crash_reporter(parent)):
        return None
    shared = procfs.queue_pipes(process.pid).keys() & procfs.queue_pipes(parent.pid).keys()
    return framework if len(shared) >= 2 else None


def framework_of(worker: Stat) -> Framework | None:
    """None for a process that is no loader's worker."""
    framework = _claiming(worker)
    if framework is None and worker.caught & _CRASH_REPORTERS_SIGNAL:
        return _under_a_crash_reporter(worker)
    return framework


def is_worker(process: Stat) -> bool:
    return framework_of(process) is not None


def _maps_a_framework(maps: bytes) -> bool:
    files = [file for framework in installed() for file in framework.mapped_files]
    return any(os.fsencode(file) in maps for file in (*files, *(each.mapped_file for each in TRAINING_LIBRARIES)))


def is_fork_server(process: Stat, parent: Stat | None) -> bool:
    """A fork server's forks have its command line too, so only a parent with another tells it from them."""

    def says_so(pid: int) -> bool:
        return b"from multiprocessing.forkserver import" in procfs.read(f"/proc/{pid}/cmdline")

    if is_worker(process) or not says_so(process.pid):
        return False
    return parent is None or procfs.read(f"/proc/{parent.pid}/cmdline") != procfs.read(f"/proc/{process.pid}/cmdline")


class _Process:
    def __init__(self, stat: Stat, others: dict[int, _Process]) -> None:
        self.stat = stat
        self.pid = stat.pid
        self._others = others
        self.workers = 0

    @property
    def parent(self) -> _Process | None:
        return self._others.get(self.stat.parent)

    def ancestors(self) -> Iterator[_Process]:
        process = self.parent
        while process and process.stat.start <= self.stat.start and process is not self:
            yield process
            process = process.parent

    @cached_property
    def command(self) -> str:
        return " ".join(procfs.command(self.pid))

    @cached_property
    def environment(self) -> dict[str, str]:
        return procfs.environment(self.pid)

    @cached_property
    def is_worker(self) -> bool:
        return is_worker(self.stat)

    @property
    def starter(self) -> _Process | None:
        """Its parent, or the process for which a fork server made it."""
        parent = self.parent
        if parent and parent.is_fork_server:
            return parent.parent
        return parent

    @cached_property
    def is_fork_server(self) -> bool:
        return is_fork_server(self.stat, self.parent.stat if self.parent else None)

    @cached_property
    def has_framework(self) -> bool:
        is_python = self.stat.resident and "python" in os.path.basename(procfs.link(f"/proc/{self.pid}/exe"))
        return bool(is_python) and _maps_a_framework(procfs.read_whole(f"/proc/{self.pid}/maps"))

    @cached_property
    def could_have_workers(self) -> bool:
        """Workers that outlive their trainer are handed to init, or to some other process that is no job."""
        if maps := procfs.read_whole(f"/proc/{self.pid}/maps"):
            return _maps_a_framework(maps)
        has_frameworks_name = any(self.stat.name.startswith(each.process_names) for each in installed())
        return self.pid != 1 and (has_frameworks_name or "python" in self.command.partition(" ")[0])

    @cached_property
    def is_launcher(self) -> bool:
        return bool(_LAUNCHER.search(" ".join(self.command.split()[:4])))

    @property
    def is_offspring(self) -> bool:
        """Whether multiprocessing or a plain fork made it."""
        return bool(_OF_MULTIPROCESSING.search(self.command) or (self.parent and self.parent.command == self.command))

    @cached_property
    def given_rank(self) -> int | None:
        for name in RANK_VARIABLES:
            value = self.environment.get(name, "")
            if value.isdecimal():
                return int(value)
        return None

    @property
    def is_ranked_as_parent(self) -> bool:
        return self.parent is not None and self.given_rank == self.parent.given_rank

    @cached_property
    def is_distributed(self) -> bool:
        prefixes = tuple(os.fsencode(name) for framework in installed() for name in framework.rank_threads)
        names = (procfs.read(f"/proc/{self.pid}/task/{each}/comm") for each in procfs.threads(self.pid))
        return any(name.startswith(prefixes) for name in names)

    @property
    def is_dltuis(self) -> bool:
        """Whether it is one of dltui's own processes, or descends from one."""
        return any(_OWN.search(each.command) for each in (self, *self.ancestors()))

    def is_part_of(self, other: _Process) -> bool:
        """Whether it belongs to this ancestor's job.

        Lightning's first rank starts the other ranks, but a sweep's driver starts whole jobs.
        """
        if other.is_launcher or (self.is_offspring and other is self.starter):
            return True
        same_script = self.command.split()[2:] == other.command.split()[2:]
        has_another_rank = self.given_rank is not None and self.given_rank != other.given_rank
        return has_another_rank or (same_script and self.is_distributed and other.is_distributed)


def _count_workers(processes: dict[int, _Process]) -> None:
    for process in processes.values():
        if process.is_worker and process.stat.is_alive and (starter := process.starter) and starter.could_have_workers:
            starter.workers += 1
    keepers = (each.parent for each in processes.values() if each.stat.name == ADDED_WORKER_NAME and each.stat.is_alive)
    for trainer, added in Counter(keeper.parent for keeper in keepers if keeper).items():
        if trainer:
            trainer.workers = added  # Its own are idle.


def _may_train(process: _Process) -> bool:
    if not process.stat.is_alive or process.stat.name in (KEEPER_NAME, ADDED_WORKER_NAME):
        return False
    if process.is_worker or not (process.workers or process.has_framework) or process.is_fork_server:
        return False
    return not (process.is_dltuis or any(each.is_worker for each in process.ancestors()))


def _idle_among(candidates: set[_Process]) -> set[_Process]:
    """Those that wait to be asked, with the helpers that they have forked. Ranks listen too, but for each other."""
    unsure = {each for each in candidates if not (each.workers or each.is_launcher)}
    channels = {each: idleness.channels_of(each.stat) for each in unsure if not each.is_distributed}
    suspects = {each for each, found in channels.items() if idleness.may_be_idle(each.pid, found)}
    forked = {each for each in unsure if each.is_offspring and each.starter in suspects}
    conduct = idleness.conduct_of(each.pid for each in suspects | forked)
    idle = {each for each in suspects if idleness.is_idle(channels[each], conduct[each.pid])}
    helpers = {each for each in forked if not (each.is_distributed and conduct[each.pid].is_busy)}
    return idle | {each for each in helpers if each.starter in idle}


def _helpers_among(candidates: set[_Process]) -> set[_Process]:
    """Those that work for their parent's job, as a compile pool does, with the processes that they have forked."""
    unsure = {each for each in candidates if not (each.workers or each.is_launcher or each.is_distributed)}
    started = (each for each in unsure if each.parent in candidates and not each.is_offspring)
    helpers = {each for each in started if each.is_ranked_as_parent and idleness.answers_its_parent(each.stat)}
    return helpers | {each for each in unsure if each.is_offspring and each.starter in helpers}


def _head_of(process: _Process, candidates: set[_Process]) -> _Process:
    above = (each for each in process.ancestors() if each in candidates or each.is_launcher)
    nearest = next((each for each in above if not each.is_fork_server), None)
    if nearest and process.is_part_of(nearest):
        return _head_of(nearest, candidates)
    # torch.multiprocessing.spawn's ranks belong together, even if their parent is no job.
    starter = process.starter
    if starter and process.is_offspring and process.is_distributed:
        return starter
    return process


def _ranks_of(head: _Process, members: list[_Process]) -> list[Rank]:
    def is_rank(each: _Process) -> bool:
        was_given_one = each.given_rank is not None and not (each.is_offspring or each.is_launcher)
        return bool(each.workers) or was_given_one or (len(members) > 1 and each.is_distributed)

    found = sorted(filter(is_rank, members), key=lambda each: each.stat.birth)
    found = found or [each for each in members if each is head and not each.is_launcher]
    numbers = [each.given_rank or 0 for each in found]
    size = max((given_world_size(each.environment) for each in found), default=1)
    if len(set(numbers)) < len(found):
        if len(set(numbers)) == 1 and all("WORLD_SIZE" not in each.environment for each in found):
            size *= len(found)  # They have inherited one task's variables, and each task starts as many.
        numbers = list(range(len(found)))
    size = max([size, *(number + 1 for number in numbers)])
    ranks = (Rank(each.stat, number, each.workers, size) for each, number in zip(found, numbers, strict=True))
    return sorted(ranks, key=lambda rank: rank.number)


def _group_into_jobs(candidates: set[_Process]) -> list[list[_Process]]:
    """Processes belong together if they have one head, or if their heads are sibling ranks, as under srun."""
    groups: dict[object, list[_Process]] = defaultdict(list)
    heads_by_rank: dict[object, list[_Process]] = defaultdict(list)
    for process in sorted(candidates, key=lambda each: each.stat.birth):
        head = _head_of(process, candidates)
        rendezvous = tuple(map(head.environment.get, _RENDEZVOUS))
        # The jobs of one allocation all inherit rank 0, so the second head with a rank belongs to the second job.
        same_rank = heads_by_rank[head.stat.parent, rendezvous, head.given_rank]
        if head not in same_rank:
            same_rank.append(head)
        if head.given_rank is not None and any(rendezvous) and not head.is_launcher:
            groups[head.stat.parent, rendezvous, same_rank.index(head)].append(process)
        else:
            groups[head].append(process)
    return list(groups.values())


def _look(pids: Iterable[int] | None, named: int | None = None) -> tuple[list[TrainingJob], dict[int, _Process]]:
    if pids is None:
        pids = procfs.pids()
    processes: dict[int, _Process] = {}
    for stat in procfs.stats(pids):
        processes[stat.pid] = _Process(stat, processes)
    _count_workers(processes)
    candidates = set(filter(_may_train, processes.values()))
    if own := processes.get(os.getpid()):
        candidates -= {each for each in (own, *own.ancestors()) if not each.workers}
    candidates -= _idle_among(candidates)
    candidates -= _helpers_among(candidates)
    if named in processes and processes[named].has_framework:
        candidates.add(processes[named])
    children = defaultdict(list)
    for process in processes.values():
        children[process.stat.parent].append(process.pid)
    jobs, taken = [], {each.pid for each in candidates}
    for members in _group_into_jobs(candidates):
        head = _head_of(members[0], candidates)
        family = list({head.pid, *(each.pid for each in members)})
        for pid in family:
            family += [each for each in children[pid] if each not in taken and each not in family]
        if ranks := _ranks_of(head, members):
            jobs.append(TrainingJob(head.stat, procfs.command(head.pid), ranks, frozenset(family)))
    return jobs, processes


def find_jobs(pids: Iterable[int] | None = None) -> list[TrainingJob]:
    """Oldest first. With `pids`, only those processes are looked at."""
    jobs, processes = _look(pids)
    # A job's helper, such as a compiler, looks like a job while it is busy. Its parent gives it work through a pipe.
    started = (job for job in jobs if not idleness.is_piped_to_by_parent(job.process) or job.ranks[0].workers)
    drivers = {each.pid for job in started for each in processes[job.process.pid].ancestors()}  # of a sweep, say
    return [job for job in jobs if job.process.pid not in drivers or any(rank.workers for rank in job.ranks)]


def job_of(pid: int, start: str | None = None) -> TrainingJob:
    """The job of a trainer, a worker, a launcher or a wrapper. `start` tells that process from a later one."""
    jobs, processes = _look(None)
    process = processes.get(pid)
    if process is None or not process.stat.is_alive:
        if start:
            raise UsageError(f"the job with pid {pid} has ended")
        raise UsageError(f"no process has pid {pid}; it may have ended")
    if start not in (None, str(process.stat.start)):
        raise UsageError(f"the job with pid {pid} has ended, and that pid is now another process's")
    found = [job for job in jobs if pid in job.pids]
    if not found and not process.is_dltuis:
        found = [job for job in _look(None, pid)[0] if pid in job.pids]
    found = found or [job for job in jobs if process in processes[job.process.pid].ancestors()]
    if len(found) > 1:
        raise UsageError(f"pid {pid} has started {len(found)} training jobs; `dltui ps` lists them")
    if not found:
        why = "has no loader's workers"
        if procfs.link(f"/proc/{pid}/exe") and not process.has_framework:
            why = f"has not loaded {', '.join(each.name for each in TRAINING_LIBRARIES)} or a loader framework"
        raise UsageError(f"pid {pid} ({process.stat.name}) is not a training job: it {why}. `dltui ps` lists the jobs")
    return found[0]
