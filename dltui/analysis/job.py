"""A session's trials as one job: ranks that share a machine, and that wait for each other at every step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dltui.analysis.feeding import Feeding, feeding_of
from dltui.analysis.from_outside import State, lost_from_outside, state_of_rank, worst_of
from dltui.analysis.measures import Measures, cpus_of, paused_ns
from dltui.analysis.ranks import holding_back, wait_per_call_ns
from dltui.model.histogram import Histogram
from dltui.session.reading import Entry, of_last_start
from dltui.session.state import is_training
from dltui.session.totals import Totals

_MOST_STUDIED = 8
_SAME_PACE = 1.08


@dataclass(frozen=True)
class Pool:
    """One machine's cores, as the job's ranks there share them."""

    ranks: int
    cores: float
    """What their affinity, the quota and Slurm's allocation allow."""
    cpu: float
    others: float
    """The cores that other processes keep busy."""
    free: float


def _cpu_cores(entry: Entry) -> float:
    """The same as `Measures.cpu`, but cheap enough for thousands of ranks."""
    periods = [each.usage for each in entry.trial.recent_periods]
    return sum(each.cpu_s for each in periods) / max(sum(each.seconds for each in periods), 0.1)


def _paused_share(all_totals: Sequence[Totals]) -> float:
    """The most that any of these ranks pauses. It is 0 unless they keep the same pace."""
    measured = [each for each in all_totals if each.calls and each.ns]
    cycles = [each.ns / each.calls for each in measured]
    if len(cycles) < 2 or max(cycles) > _SAME_PACE * min(cycles):
        return 0
    return max(each.count("step.paused") / each.ns for each in measured)


class Ranks:
    """One loader under one set of settings, on every rank that has it."""

    def __init__(self, entries: Sequence[Entry], job: Job) -> None:
        self.entries, self._job = entries, job
        self._pools: dict[int, Pool] = {}

    @cached_property
    def _has_pauses(self) -> bool:
        return any(each.trial.loop and each.trial.loop.pauses for each in self._job.entries)

    @cached_property
    def paused_share(self) -> float:
        if not self._has_pauses:
            return 0
        return _paused_share([each.trial.recent() for each in self.entries])

    @cached_property
    def paused_share_in_all(self) -> float:
        """The same since the warm-up."""
        if not self._has_pauses:
            return 0
        return _paused_share([each.trial.totals() for each in self.entries])

    def on_machine_of(self, entry: Entry) -> list[Entry]:
        return [each for each in self.entries if each.node is entry.node]

    def pool(self, own: Measures) -> Pool:
        if id(own.entry.node) not in self._pools:
            local, machine = self.on_machine_of(own.entry), own.machine
            cpus = len(frozenset().union(*map(cpus_of, local))) or machine.cores
            cores = min(cpus, machine.quota or cpus, machine.allocated or cpus, own.cores * len(local))
            cpu = sum(map(_cpu_cores, local))
            free = max(0.0, min(cores - cpu, max(machine.affinity, cores) - own.machine_cpu))
            self._pools[id(own.entry.node)] = Pool(len(local), cores, cpu, max(0.0, own.machine_cpu - cpu), free)
        return self._pools[id(own.entry.node)]

    @cached_property
    def studied(self) -> list[Measures]:
        """The rank that waits longest, and a spread of the others."""
        by_wait = sorted((each for each in self.entries if each.trial.rate), key=wait_per_call_ns, reverse=True)
        stride = max(1, math.ceil(len(by_wait) / _MOST_STUDIED))
        return [self._job.measures(each) for each in by_wait[::stride]]

    @cached_property
    def holding_back(self) -> Entry | None:
        """The rank that waits far longer than the others do."""
        return holding_back(self.entries)

    @cached_property
    def are_in_step(self) -> bool:
        cycles = [each.cycle_ns for each in self.studied]
        return len(cycles) > 1 and max(cycles) <= _SAME_PACE * min(cycles)

    @property
    def out_of_step(self) -> list[Measures]:
        """The studied ranks, if each has a pace of its own, and so a loss of its own."""
        if len(self.studied) < 2 or self.are_in_step:
            return []
        return self.studied

    @cached_property
    def wait_of_slowest(self) -> float:
        """The share of the time in which some rank waits, for ranks that are in step. The others then wait for it.

        That is most if no two ever wait long at once. It cannot be more than a step without any waiting would save.
        """
        latency, steps = Histogram(), Histogram()
        ranks = len(self.entries)
        for each in self.studied:
            latency.merge(each.totals.latency)
            steps.merge(each.totals.step_times)
        worst = max(self.studied, key=lambda each: each.wait)
        if not (steps.count and latency.count):
            return worst.wait
        in_turns = latency.strata(ranks)[-1] / worst.cycle_ns + worst.between_epochs_ns / worst.totals.ns
        by_steps = 1 - steps.quantiles(0.5 / ranks)[0] / worst.cycle_ns
        return max(worst.wait, min(in_turns, by_steps))

    @cached_property
    def state_from_outside(self) -> State:
        return worst_of(state_of_rank(self._job.measures(each)) for each in self.entries)

    @cached_property
    def loss_from_outside(self) -> Loss:
        """That of the rank which loses most, as the others wait for it.

        A GPU that waits for another rank's counts as busy. That of the rank which they wait for stands idle.
        """
        ranks = [self._job.measures(each) for each in self.entries]
        idles = [each.gpu_idle for each in ranks if each.gpu_idle is not None]
        gpu_idle = max(idles) if len(idles) == len(ranks) else None
        return Loss(max(each.wait for each in ranks), max(map(lost_from_outside, ranks)), gpu_idle)


@dataclass(frozen=True)
class Loss:
    """The shares of a loader's time that go to waiting for it."""

    on_host: float
    """With several ranks, that in which any of them waits."""
    lost: float
    """What of that the GPU does not cover with work that was queued earlier."""
    gpu_idle: float | None


@dataclass(frozen=True)
class World:
    """The ranks of a job, on all of its machines."""

    seen: int
    """Those of a lost machine do not count."""
    size: int
    """Where the job does not tell it, the least that the numbers of its ranks allow."""
    lost: tuple[str, ...] = ()
    """The hosts whose records have stopped, while those of the others went on."""

    @classmethod
    def of(cls, entries: Sequence[Entry], is_probed: bool) -> World:
        size = max(max(each.trial.rank + 1, each.trial.traits.get("world_size") or 1) for each in entries)
        seen = {each.trial.rank for each in entries if each.trial.is_probed == is_probed and not each.is_lost}
        lost = {each.node.machine.host for each in entries if each.is_lost and each.trial.rank not in seen}
        return cls(len(seen), size, tuple(sorted(lost)))

    @property
    def lost_words(self) -> str:
        """Such as `node7 is lost`."""
        first, *others = self.lost
        return f"{first} and {len(others)} more are lost" if others else f"{first} is lost"

    @property
    def is_whole(self) -> bool:
        return self.seen >= self.size


class Job:
    """Each start of a job that was requeued has its own ranks, which are judged without those of the others."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self._measures: dict[int, Measures] = {}
        self._lanes: dict[tuple[int, int, bool], dict[str, Entry]] = defaultdict(dict)
        self._trials: dict[tuple[int, str], list[Entry]] = defaultdict(list)
        self._worlds: dict[tuple[int, bool], World] = {}
        groups = defaultdict[tuple[int, str, int], list[Entry]](list)
        for entry in self.entries:  # a change reaches every rank, so their nth trials have the same settings
            trial = entry.trial
            self.trials_of(entry).append(entry)
            groups[entry.start, trial.loader, len(self.trials_of(entry))].append(entry)
            self._lanes[id(entry.node), trial.rank, trial.is_probed][trial.loader] = entry
        self._ranks: dict[int, Ranks] = {}
        for group in groups.values():
            ranks = Ranks(group, self)
            self._ranks.update((id(entry.trial), ranks) for entry in group)

    def measures(self, entry: Entry) -> Measures:
        if id(entry.trial) not in self._measures:
            self._measures[id(entry.trial)] = Measures(entry, self.ranks(entry).paused_share)
        return self._measures[id(entry.trial)]

    def ranks(self, entry: Entry) -> Ranks:
        return self._ranks[id(entry.trial)]

    def world(self, entry: Entry) -> World:
        """A probe's figures and those from outside are not judged together, so each counts only its own ranks."""
        key = entry.start, entry.trial.is_probed
        if key not in self._worlds:
            peers = [each for each in self.entries if each.start == entry.start]
            self._worlds[key] = World.of(peers, entry.trial.is_probed)
        return self._worlds[key]

    @cached_property
    def last_start(self) -> list[Entry]:
        return of_last_start(self.entries)

    @cached_property
    def has_several_machines(self) -> bool:
        return len({id(each.node) for each in self.last_start}) > 1

    @cached_property
    def has_several_hosts(self) -> bool:
        """Under srun, each task of one host has a log of its own."""
        return len({each.node.machine.host for each in self.last_start}) > 1

    def place_of(self, entry: Entry) -> str:
        """Such as `rank 3`, or `rank 11 on node2`."""
        rank = f"rank {entry.trial.rank}"
        return f"{rank} on {entry.node.machine.host}" if self.has_several_hosts else rank

    def trials_of(self, entry: Entry) -> list[Entry]:
        """All of that loader's on that rank."""
        return self._trials[entry.start, entry.trial.loader_key]

    def other_loaders(self, entry: Entry) -> list[Entry]:
        """The latest trial of each other loader of the same rank."""
        loaders = self._lanes[id(entry.node), entry.trial.rank, entry.trial.is_probed]
        return [each for name, each in loaders.items() if name != entry.trial.loader]

    def feeding(self, entry: Entry) -> Feeding | None:
        """How its batches reach the training, if that does not call it itself."""
        return feeding_of(entry, self.other_loaders(entry))

    def outer_loader(self, entry: Entry) -> Entry:
        """The watched loader through which the training gets this one's batches. As a rule that is this one."""
        feeding = self.feeding(entry)
        return (feeding and feeding.outer) or entry

    def main_loader(self, entry: Entry | None = None) -> Entry:
        """The training loader of that entry's rank, or else the one that is used most. By default the first rank's."""
        entry = entry or self._first_rank
        return max(
            map(self.outer_loader, [entry, *self.other_loaders(entry)]),
            key=lambda each: (bool(each.trial.rate), is_training(each.trial.loader), self.measures(each).totals.ns),
        )

    @cached_property
    def _first_rank(self) -> Entry:
        return min(reversed(self.last_start), key=lambda each: (not each.trial.rate, each.is_lost, each.trial.rank))

    def presence(self, entry: Entry) -> float:
        """The share of the job's time that is this loader's: its calls, and the steps that they feed."""
        own, main = self.measures(entry), self.measures(self.main_loader(entry))
        if not (own.is_job and own.totals.ns):
            return 1.0
        if own is main or own.trial.totals().count("gap.wall"):
            return own.totals.ns / (own.totals.ns + own.totals.calls * self._outside_per_call_ns(entry))
        whole = main.trial.totals()  # it has had one epoch so far
        return min(1.0, own.totals.ns / max(whole.ns + whole.count("gap.wall"), 1e9 * (own.now - main.trial.began), 1))

    def _outside_per_call_ns(self, entry: Entry) -> float:
        """Pauses and the time between epochs. They may be rare, so the whole trial is asked."""
        whole = entry.trial.totals()
        outside_ns = whole.count("gap.wall") + paused_ns(whole, self.ranks(entry).paused_share_in_all)
        return outside_ns / max(whole.calls, 1)

    def loss(self, entry: Entry) -> Loss:
        if not entry.trial.is_probed:
            return self.ranks(entry).loss_from_outside
        feeding = self.feeding(entry)
        if feeding and feeding.outer:
            return self._loss_in_calls(feeding.outer)
        loss = self._loss_in_calls(entry)
        if feeding and feeding.wait is not None:
            return replace(loss, on_host=feeding.wait, lost=min(feeding.wait, loss.lost))
        return loss

    def _loss_in_calls(self, entry: Entry) -> Loss:
        own, ranks = self.measures(entry), self.ranks(entry)
        together, on_host = [own], own.wait
        if ranks.are_in_step:
            together, on_host = ranks.studied, ranks.wait_of_slowest
        idles = [idle for each in together if (idle := each.gpu_idle) is not None]
        if len(idles) < len(together) or not on_host:
            return Loss(on_host, on_host, own.gpu_idle)
        # A GPU that waits for another rank's counts as busy, so each shows only what its own rank's waits cost.
        uncovered = min(1.0, max(idles) / max(max(each.wait for each in together), 1e-9))
        return Loss(on_host, on_host * uncovered, max(idles))
