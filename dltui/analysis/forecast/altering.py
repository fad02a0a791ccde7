"""What a change does to a plan, and what has to be assumed for that."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from dltui.analysis.attribution import AFTER_LOADING, Part, loading_parts, merged, step_stages
from dltui.analysis.forecast.change import Change
from dltui.analysis.forecast.simulation import Plan, Rank
from dltui.analysis.measures import Measures
from dltui.model.errors import UsageError
from dltui.model.units import seconds

# For a loader that has had no workers yet, and so no hand-off to measure.
_RECEIVE_S_A_TENSOR = 0.0005
_HANDOFF_BYTES_PER_S = 2e9
_START_S_A_WORKER = 0.015

_PERSISTENT_START_S = 0.002
_ANY_LOADERS = ("sampler", "epoch starts", "garbage collection", "validation")
_ALSO_CALLED = {"receiving": "receive", "hand-off": "handoff", "pinning": "pin"}


def _folded(name: str) -> str:
    return name.lower().replace(" ", "_")


def _without_tail(shape: tuple[float, ...], share: float) -> tuple[float, ...]:
    """Cut the longest draws down until that share of their sum is gone, and make the mean 1 again."""
    wanted, below = sum(shape) * (1 - share), 0.0
    for at, draw in enumerate(shape):
        if below + draw * (len(shape) - at) >= wanted:
            top = (wanted - below) / (len(shape) - at)
            return tuple(min(each, top) / max(1 - share, 1e-9) for each in shape)
        below += draw
    return shape


class Alteration:
    def __init__(self, facts: Measures, plan: Plan, change: Change) -> None:
        self.plan, self._facts = plan, facts
        self.assumes: list[str] = []
        self.touches_the_step = change.step_ms is not None
        if change.like_other_ranks:
            self.plan = replace(plan, ranks=(plan.ranks[len(plan.ranks) // 2], *plan.ranks[1:]))
        for stage, factor in change.faster:
            self._speed_up(stage, 1 - 1 / factor)
        if change.slow_share_removed:
            self._drop_slow_samples(change.slow_share_removed)
        if change.step_ms is not None:
            away = facts.totals.count("step.away") / facts.totals.calls / 1e9
            self._set_step(lambda _: (change.step_ms or 0) / 1000 + away)
        if change.workers is not None:
            self._set_workers(change.workers, change.all_workers_active)
        elif change.all_workers_active:
            self._set_workers(facts.workers, all_active=True)
        if change.prefetch is not None:
            self._each(lambda rank: replace(rank, prefetch=change.prefetch or 1))
        if change.cores is not None:
            self._set_cores(change.cores)
        if change.persistent:
            self._shorten_starts(max(0.0, 1 - _PERSISTENT_START_S / max(self.plan.epoch_start, 1e-9)))
        if change.one_epoch:
            self._shorten_starts(1)
            self.plan = replace(self.plan, epoch_calls=math.inf)

    def _shorten_starts(self, removed: float) -> None:
        """The CPU time that neither the loading nor the step explains went to starting and stopping workers."""
        plan, computing = self.plan, (self._facts.step_shares or (0.0,))[0]
        most = plan.epoch_start / plan.epoch_calls * plan.cores / plan.ranks_on_machine
        self._each(
            lambda rank: _with_less_cpu(rank, removed * min(most, max(0.0, rank.other_cpu - rank.step * computing)))
        )
        self.plan = replace(self.plan, epoch_start=plan.epoch_start * (1 - removed))

    def _each(self, alter: Callable[[Rank], Rank]) -> None:
        self.plan = replace(self.plan, ranks=tuple(map(alter, self.plan.ranks)))

    def _scale_floor(self, name: str, factor: float) -> None:
        if name in self.plan.floors:
            self.plan = replace(self.plan, floors={**self.plan.floors, name: self.plan.floors[name] * factor})

    @cached_property
    def _parts(self) -> dict[str, Part]:
        """By their own names, and by those of their stages."""
        parts = loading_parts(self._facts)
        names = dict.fromkeys([*(part.name for part in parts), *(part.stage for part in parts)])
        return {name: merged([part for part in parts if name in (part.name, part.stage)]) for name in names}

    @cached_property
    def _spans_in_step(self) -> set[str]:
        return step_stages(self._facts) & self._facts.totals.stages.keys()

    def _stage_named(self, typed: str) -> str:
        """Case does not matter, and an underscore may stand for a space."""
        later = [name for name in AFTER_LOADING if self._facts.stage(name).calls]
        known = [*self._parts, "step", *self._spans_in_step, *later, *_ANY_LOADERS]
        if typed in known:
            return typed
        wanted = _folded(_ALSO_CALLED.get(typed, typed))
        for name in known:
            if _folded(name) == wanted:
                return name
        raise UsageError.unknown("stage", typed, known)

    def _speed_up(self, stage: str, removed: float) -> None:
        facts, kept = self._facts, 1 - removed
        name = self._stage_named(stage)
        if name in self._parts:
            self._shorten_loading(self._parts[name], removed)
        elif name == "step":
            self._shorten_step(removed * facts.step_ns)
        elif name in self._spans_in_step:
            self._shorten_step(removed * facts.stage(name).wall_ns)
        elif name == "epoch starts":
            self._shorten_starts(removed)
        elif name == "validation":
            self._shorten_step(removed * facts.totals.count("step.away"))
            self.assumes.append("only a validation in mid-epoch is meant; ask about its loader for one between epochs")
        elif name == "garbage collection":
            share = min(1.0, facts.totals.count("gc.loading") / max(facts.wall, 1))
            self._shorten_loading(Part(name, name, share, share, 0), removed)
            self._shorten_step(removed * facts.totals.count("gc.step"))
        elif name == "sampler":
            first_draw = facts.totals.count("sampler.starts") / max(facts.totals.epoch_starts.count, 1) / 1e9
            self.plan = replace(self.plan, epoch_start=max(0.0, self.plan.epoch_start - removed * first_draw))
            self._each(lambda rank: _with_less_cpu(replace(rank, sampler=rank.sampler * kept), rank.sampler * removed))
        elif name in ("handoff", "receive"):
            self._shorten_handoff(removed)
        elif name == "pin":
            self._each(lambda rank: replace(rank, pin=rank.pin and rank.pin * kept))
        else:
            self._each(lambda rank: replace(rank, to_device=rank.to_device * kept))

    def _shorten_loading(self, part: Part, removed: float) -> None:
        computing, blocked = (max(0.0, 1 - share * removed) for share in (part.of_computing, part.of_blocked))
        self._scale_floor("storage", blocked)
        if self._facts.trial.flow:
            self._scale_floor(part.stage, 1 - removed)

        def shortened(rank: Rank) -> Rank:
            # The CPU time of the hand-off stays, where it can be told from that of the loading.
            of_loading = min(rank.loading_cpu, rank.computing * self._facts.computing_threads or rank.loading_cpu)
            return replace(
                rank,
                computing=rank.computing * computing,
                blocked=rank.blocked * blocked,
                loading_cpu=rank.loading_cpu - of_loading * (1 - computing),
            )

        self._each(shortened)

    def _shorten_handoff(self, removed: float) -> None:
        """Sending a batch and receiving it are two ends of one thing."""
        facts, kept = self._facts, 1 - removed
        sent, received = facts.mean_cpu_s("handoff"), facts.mean_cpu_s("receive")
        self._each(
            lambda rank: replace(
                _with_less_cpu(rank, max(received, rank.other_cpu - rank.step) * removed),
                receive=rank.receive * kept,
                receive_if_busy=rank.receive_if_busy * kept,
                loading_cpu=max(0.0, rank.loading_cpu - sent * removed),
            )
        )

    def _drop_slow_samples(self, share: float) -> None:
        self._shorten_loading(Part("", "", 1, 1, 1), share)
        self._each(lambda rank: replace(rank, batch_shape=_without_tail(rank.batch_shape, share)))

    def _shorten_step(self, removed_ns: float) -> None:
        self.touches_the_step = True
        self._set_step(lambda step: max(0.0, step - removed_ns / self._facts.totals.calls / 1e9))

    def _set_step(self, new: Callable[[float], float]) -> None:
        computing = (self._facts.step_shares or (0.0,))[0]
        if "gpu" in self.plan.floors:
            self._scale_floor("gpu", new(self.plan.floors["gpu"]) / max(self.plan.floors["gpu"], 1e-12))
            self.assumes.append("the GPU's work changes as the step does")
        self._each(
            lambda rank: _with_less_cpu(replace(rank, step=new(rank.step)), (rank.step - new(rank.step)) * computing)
        )

    def _set_cores(self, cores: float) -> None:
        self.plan = replace(self.plan, cores=cores)
        self._each(lambda rank: replace(rank, cores=cores))
        self.assumes.append("the job has those cores to itself, and each is as fast as now")

    def _set_workers(self, workers: int, all_active: bool) -> None:
        facts, before = self._facts, self.plan.ranks[0].workers
        if before < facts.workers and not all_active:
            workers = min(workers, before)
            self.assumes.append(f"the dataset has data for {before} of its workers, as now")
        elif facts.trial.traits.get("iterable") and workers > max(before, 1):
            self.assumes.append("the dataset shards itself evenly over that many workers")
        if workers and not before:
            self._add_handoff(workers)
        elif before and not workers:
            self._shorten_handoff(1)
            self.plan = replace(self.plan, epoch_start=0)
        elif before and not facts.number("persistent"):  # workers are forked one by one, and then start side by side
            self.plan = replace(self.plan, epoch_start=self.plan.epoch_start * (0.5 + 0.5 * workers / before))
        self._each(lambda rank: replace(rank, workers=workers))

    def _add_handoff(self, workers: int) -> None:
        count = self._facts.totals.count
        receive = _RECEIVE_S_A_TENSOR * max(1.0, count("contents.tensors") / max(count("contents.batches"), 1))
        sending = receive + self._facts.batch_bytes / _HANDOFF_BYTES_PER_S
        self.assumes.append(f"a batch takes about {seconds(receive)} to receive, which only workers can show")
        self.plan = replace(self.plan, epoch_start=self.plan.epoch_start + _START_S_A_WORKER * workers)
        self._each(
            lambda rank: replace(
                rank, receive=receive, loading_cpu=rank.computing + sending, other_cpu=rank.other_cpu + receive / 2
            )
        )


def _with_less_cpu(rank: Rank, less_s: float) -> Rank:
    return replace(rank, other_cpu=max(0.0, rank.other_cpu - less_s))
