"""A DataLoader on several ranks, played through step by step. All times are seconds for one batch."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Literal, NamedTuple

DRAWS = 240
_KNEE = 24  # cores that are nearly full already slow things a little

Timing = Literal["independent", "together", "in turns"]
"""How the slow batches of different ranks fall."""


@dataclass(frozen=True)
class Rank:
    workers: int
    prefetch: int
    computing: float
    blocked: float
    loading_cpu: float
    """Of all threads, and with the hand-off."""
    other_cpu: float
    step: float
    cores: float
    in_order: bool = True
    sampler: float = 0
    receive: float = 0
    receive_if_busy: float = 0
    """What receiving takes longer from a worker that is at work on its next batch, and so holds its GIL."""
    pin: float | None = None
    """None without a pin thread. That thread also does the receiving."""
    to_device: float = 0
    batch_shape: tuple[float, ...] = (1.0,)
    step_shape: tuple[float, ...] = (1.0,)
    """Rising multiples of the mean, each as likely as the next."""


@dataclass(frozen=True)
class Plan:
    ranks: tuple[Rank, ...]
    """Those that are played through. They stand for all, and wait for each other at every step."""
    ranks_on_machine: int
    cores: float
    timing: Timing = "independent"
    epoch_calls: float = math.inf
    epoch_start: float = 0
    """For an epoch, beyond loading its first batch."""
    floors: Mapping[str, float] = field(default_factory=dict)
    """What a call cannot be faster than: the GPU's work, full storage, or a pipeline's stages."""


@dataclass(frozen=True)
class Outcome:
    cycle: float
    limit: str
    first_batch: float
    from_busy_workers: float
    """The share of the batches that were received from one."""


@functools.lru_cache(64)
def _order(seed: int) -> list[int]:
    return random.Random(seed).sample(range(DRAWS), DRAWS)


def _dealt(shape: tuple[float, ...], seed: int, shift: int = 0) -> list[float]:
    return [shape[(at + shift) % DRAWS * len(shape) // DRAWS] for at in _order(seed)]


class _Loader:
    """Workers get their batches in turn, up to a window ahead, and the consumer takes them in order."""

    def __init__(self, rank: Rank, number: int, plan: Plan) -> None:
        seed = shift = 0
        if plan.timing == "independent":
            seed = number
        elif plan.timing == "in turns":
            shift = number * DRAWS // len(plan.ranks)
        self._rank = rank
        self._batches = [each * (rank.computing + rank.blocked) for each in _dealt(rank.batch_shape, seed, shift)]
        self.steps = [each * rank.step for each in _dealt(rank.step_shape, 99)]
        self._crowding = max(0.0, rank.workers * plan.ranks_on_machine * rank.loading_cpu / plan.cores - rank.computing)
        self._made = self.from_busy_workers = 0

    def begin_epoch(self, now: float, calls: int) -> float:
        rank = self._rank
        self._unasked = calls
        self._asked = 0
        self._pinner_free = now
        self._free = [now + self._crowding] * rank.workers  # all begin at once, on the cores that there are
        self._ahead: list[tuple[float, float, int]] = []
        for _ in range(rank.workers * rank.prefetch):
            now = self._ask(now)
        return now

    def _next_time(self) -> float:
        self._made += 1
        return self._batches[self._made % DRAWS]

    def _ask(self, now: float) -> float:
        if not self._unasked:
            return now
        rank, free = self._rank, self._free
        worker = self._asked % rank.workers if rank.in_order else free.index(min(free))
        self._unasked -= 1
        self._asked += 1
        now += rank.sampler
        ready = free[worker] = max(now, free[worker]) + self._next_time()
        heappush(self._ahead, (self._asked if rank.in_order else ready, ready, worker))
        return now

    def take(self, now: float) -> float:
        """When a call that begins now returns."""
        rank = self._rank
        if not rank.workers:
            return now + rank.sampler + self._next_time() + (rank.pin or 0) + rank.to_device
        _, ready, worker = heappop(self._ahead)
        begins = max(ready, now if rank.pin is None else self._pinner_free)
        received = begins + rank.receive
        if self._free[worker] > begins:
            self.from_busy_workers += 1
            received += rank.receive_if_busy
        self._pinner_free = received + (rank.pin or 0)
        return self._ask(max(now, self._pinner_free)) + rank.to_device


class _Played(NamedTuple):
    cycle: float
    """The time from one call to the next, in the long run."""
    first_batch: float
    """The time to an epoch's first batch."""
    from_busy_workers: float


def _play(plan: Plan) -> _Played:
    loaders = [_Loader(rank, number, plan) for number, rank in enumerate(plan.ranks)]
    window = min(max(rank.workers * rank.prefetch for rank in plan.ranks), 4 * DRAWS)
    counted = DRAWS * math.ceil(2 * window / DRAWS or 1)
    is_short = plan.epoch_calls <= counted
    if is_short:
        skipped = 0
        length = asked = max(1, round(plan.epoch_calls))
        epochs = math.ceil(counted / length)
    else:  # Of a long epoch, a stretch from the middle is played.
        skipped = 2 * window
        length, asked = counted + skipped, 10**9
        epochs = 1
    now = began = first_batches = 0.0
    calls = 0
    for _ in range(epochs):
        start = now
        now = max(loader.begin_epoch(start, asked) for loader in loaders)
        for call in range(length):
            if skipped and call == skipped:
                began = now
            taken = [loader.take(now) for loader in loaders]
            if call == 0:
                first_batches += max(taken) - start
            now = max(at + loader.steps[calls % DRAWS] for at, loader in zip(taken, loaders, strict=True))
            calls += 1
    first_batch, cycle = first_batches / epochs, (now - began) / (calls - skipped)
    unplayed = plan.epoch_start
    if skipped:
        unplayed += first_batch
    busy = sum(loader.from_busy_workers for loader in loaders) / calls / len(loaders)
    return _Played(cycle + unplayed / plan.epoch_calls, first_batch, busy)


def _cores_floor(plan: Plan) -> float:
    def needed(rank: Rank, cores: float) -> float:
        return max(
            (rank.loading_cpu + rank.other_cpu) / cores, rank.loading_cpu / cores + plan.epoch_start / plan.epoch_calls
        )

    shared = sum(needed(rank, plan.cores / plan.ranks_on_machine) for rank in plan.ranks) / len(plan.ranks)
    return max(shared, *(needed(rank, rank.cores) for rank in plan.ranks))


def _limit(plan: Plan, played: float, first_batch: float) -> str:
    """What holds the job back most, of all that was played through."""
    rank = max(plan.ranks, key=lambda rank: (rank.computing + rank.blocked) / max(rank.workers, 1))
    loading = rank.computing + rank.blocked
    # The consumer does its own parts one after another, while the others run beside it.
    own = {"step": rank.step, "sampler": rank.sampler}
    beside = {}
    start = plan.epoch_start
    if rank.workers:
        start += first_batch
        beside["storage" if rank.blocked > rank.computing else "workers"] = loading / rank.workers
        if rank.pin is None:
            own["receiving"] = rank.receive
        else:
            beside["pinning"] = rank.pin + rank.receive
    else:
        own |= {"loading": loading, "pinning": rank.pin or 0}
    loads = beside | {max(own, key=own.__getitem__): sum(own.values())}
    starts = start / plan.epoch_calls
    loads |= {"epoch starts": starts, "uneven batches": 2 * (played - max(loads.values()) - starts)}
    return max(loads, key=loads.__getitem__)


def simulate(plan: Plan) -> Outcome:
    played, first_batch, busy = _play(plan)
    cores = _cores_floor(plan)
    longer = max(played, cores, 1e-12)
    cycle = longer * ((played / longer) ** _KNEE + (cores / longer) ** _KNEE) ** (1 / _KNEE)
    limit = "cores" if cores > 0.95 * played else _limit(plan, played, first_batch)
    for name, floor in plan.floors.items():
        if name != "gpu":
            floor += plan.epoch_start / plan.epoch_calls
        if floor >= cycle:
            cycle, limit = floor, name
    return Outcome(max(cycle, 1e-12), limit, first_batch, busy)
