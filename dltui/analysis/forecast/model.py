"""Predictions: how fast a job would run after a change, how sure that is, and when nothing can be said."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from dltui.analysis.forecast.altering import Alteration
from dltui.analysis.forecast.change import Change
from dltui.analysis.forecast.fitting import fit, storage_trials
from dltui.analysis.forecast.simulation import Outcome, Plan, simulate
from dltui.analysis.intervals import rate_of_blocks
from dltui.analysis.job import Job
from dltui.analysis.resource_fit import Footprint, why_too_big
from dltui.model.units import number, percent, plural, seconds
from dltui.session.reading import Entry

_MOST_MISS, _MOST_WANDER, _MOST_STOLEN = 0.15, 0.35, 0.2
_WANDER_OF_WAVES, _BURST = 6, 3  # workers deliver in waves, which a short trial has few of
_CROWDED_BY, _CROWDED_DELAY = 0.3, 0.12
_OWN_ERROR, _ERROR_PER_E_FOLD = 0.05, 0.1
_NEARLY_BEST = 0.97
_MOSTLY_BLOCKED = 0.3
_RECENT_BLOCKS_NS = 240e9


@dataclass(frozen=True)
class Prediction:
    """With `withheld`, the rest is empty."""

    samples_per_s: float | None = None
    interval: tuple[float, float] | None = None
    gain: float | None = None
    """For the whole job, of whose time this loader may have only a part. 0.5 is half as fast again."""
    gain_interval: tuple[float, float] | None = None
    limit: str | None = None
    assumes: tuple[str, ...] = ()
    withheld: str | None = None


def _wander(entry: Entry) -> float:
    """Half of the 95% interval of the recent rate."""
    blocks, ns = [], 0.0
    for block in reversed(entry.trial.blocks):
        if ns < _RECENT_BLOCKS_NS:
            blocks.append(block)
            ns += block[1]
    estimate = rate_of_blocks(blocks[::-1])
    return (estimate and estimate.margin) or 0.0


class Model:
    """One loader of a job, with all of its ranks, as it was measured when this was made."""

    def __init__(self, job: Job, entry: Entry) -> None:
        self._job, self._entry, self._facts = job, entry, job.measures(entry)
        self._predictions: dict[Change, Prediction] = {}
        self._fitted: tuple[Plan, Outcome] | None = None
        facts = self._facts
        self.withheld = self._why_unmeasured()
        if not self.withheld:
            self._fitted = fit(job, entry)
            self._cycle, self._rate = facts.cycle_ns / 1e9, facts.totals.samples / facts.totals.seconds
            self._presence, self._loss, self._wander = job.presence(entry), job.loss(entry), _wander(entry)
            self._miss = self._cycle / self._fitted[1].cycle - 1
            self.withheld = self._why_unsure()

    def _why_unmeasured(self) -> str | None:
        facts = self._facts
        if facts.lacks_records:
            return "records are missing that could change it"
        if not facts.trial.is_probed:
            return "a prediction needs the probe inside the job (press i, or attach with --level inside)"
        if not (facts.is_enough and facts.totals.samples):
            return (
                f"too little has been measured: {plural(facts.totals.calls, 'call')} in {seconds(facts.totals.seconds)}"
            )
        is_timed = facts.trial.flow or (facts.totals.count("fetch.wall") if facts.workers else facts.wall)
        return (
            None if is_timed and facts.totals.cpu_cores is not None else "what the loading costs has not been measured"
        )

    def _why_unsure(self) -> str | None:
        facts, pool = self._facts, self._job.ranks(self._entry).pool(self._facts)
        if (stolen := facts.totals.usage.stolen_share or 0) > _MOST_STOLEN:
            return f"the machine is too noisy: a hypervisor takes {percent(stolen)} of its time"
        if pool.others > _CROWDED_BY * pool.cores and facts.delay > _CROWDED_DELAY * facts.wall > 0 and pool.free < 0.5:
            return f"the machine is too noisy: other processes take {pool.others:.1f} of {plural(pool.cores, 'core')}"
        if (
            self._wander > _MOST_WANDER + _WANDER_OF_WAVES * facts.workers / facts.totals.calls
            and not self._is_bursty()
        ):
            return f"the measurements are too noisy: the rate is only known to within {percent(self._wander)}"
        if abs(self._miss) > _MOST_MISS:
            modelled, measured = number(self._rate * (1 + self._miss)), number(self._rate)
            return f"the model misses its own baseline: it gives {modelled} samples/s, and {measured} were measured"
        return None

    def _is_bursty(self) -> bool:
        """Whether the job itself goes by fits and starts. That is no noise: the model plays it through."""
        totals, batches = self._facts.totals, self._facts.totals.batch_times
        has_slow_batches = batches.high * batches.count > _BURST * batches.total
        return bool(totals.epoch_starts.count or totals.count("step.away") or has_slow_batches)

    def _why_not(self, change: Change) -> str | None:
        facts = self._facts
        if change.workers is None and change.prefetch is None:
            return None
        if (
            facts.trial.flow
            or not facts.totals.count("fetch.wall")
            or not facts.trial.knobs.keys() & {"workers", "num_workers"}
        ):
            return "workers and prefetch are a DataLoader's settings, and this loader does not have them"
        if change.prefetch is not None and not (facts.workers if change.workers is None else change.workers):
            return "prefetch needs at least one worker"
        settings = {name: value for name in ("workers", "prefetch") if (value := getattr(change, name)) is not None}
        local = self._job.ranks(self._entry).on_machine_of(self._entry)
        return why_too_big([Footprint.recorded(facts.trial)] * len(local), settings, self._entry.node.system)

    def predict(self, change: Change) -> Prediction:
        """Raises UsageError for a stage that the loader does not have."""
        if change not in self._predictions:
            altered = Alteration(self._facts, self._fitted[0], change) if self._fitted else None
            reason = self.withheld or self._why_not(change)
            self._predictions[change] = (
                Prediction(withheld=reason) if reason or not altered else self._of(altered, change)
            )
        return self._predictions[change]

    def _corrected(self, outcome: Outcome, plan: Plan) -> float:
        """What the model missed of the baseline belongs to the waiting, and shrinks or grows with it."""
        assert self._fitted
        before, base = self._fitted
        floor, old_floor = (
            max(each.floors.get("gpu", 0), *(rank.step for rank in each.ranks)) for each in (plan, before)
        )
        waits = (outcome.cycle - floor) / max(base.cycle - old_floor, 1e-9)
        is_step_bound = base.cycle < 1.1 * old_floor
        weight = outcome.cycle / base.cycle if is_step_bound else min(waits, max(1.0, outcome.cycle / base.cycle))
        return max(
            outcome.cycle + (self._cycle - base.cycle) * weight, min(floor, outcome.cycle * (1 + self._miss)), 1e-9
        )

    def _may_fill_storage(self, plan: Plan, change: Change) -> bool:
        """One count of workers cannot show whether the storage would serve more."""
        facts, workers = self._facts, plan.ranks[0].workers
        is_blocked = plan.ranks[0].blocked > _MOSTLY_BLOCKED * (plan.ranks[0].blocked + plan.ranks[0].computing)
        most_seen = max((max(each.active_workers, 1) for each in storage_trials(self._job, facts)), default=1)
        return is_blocked and workers > round(most_seen) and "storage" not in plan.floors

    def _of(self, altered: Alteration, change: Change) -> Prediction:
        outcome, assumes = simulate(altered.plan), list(altered.assumes)
        speed_up = self._cycle / self._corrected(outcome, altered.plan)
        size = abs(math.log(speed_up))
        error = math.hypot(
            self._miss, min(self._wander, _MOST_WANDER) / 2, _OWN_ERROR + _ERROR_PER_E_FOLD * size
        ) * min(1.0, 0.3 + 3 * size)
        low, high = speed_up / (1 + error), speed_up * (1 + error)
        if self._may_fill_storage(altered.plan, change):
            assumes.append("storage keeps up with more readers, which a trial with more workers would show")
            low = min(low, 1.0)
        if not altered.touches_the_step:
            most = self._cycle / max(
                altered.plan.floors.get("gpu", 0), *(rank.step for rank in altered.plan.ranks), 1e-9
            )
            low, speed_up, high = (min(each, max(most, 1.0)) for each in (low, speed_up, high))
        if self._facts.is_job and self._loss.gpu_idle is None:
            assumes.append("all of the wait is lost time, although a GPU may be busy during part of it")
        is_away = self._facts.totals.count("step.away") / self._facts.totals.calls > 0.5e9 * altered.plan.ranks[0].step
        spread = 1 + math.hypot(min(self._wander, _MOST_WANDER) / 2, 0.02)
        return Prediction(
            self._rate * speed_up,
            (self._rate * low / spread, self._rate * high * spread),
            self.job_gain(speed_up),
            (self.job_gain(low), self.job_gain(high)),
            "other loaders" if outcome.limit == "step" and is_away else outcome.limit,
            tuple(assumes),
        )

    @property
    def is_storage_full(self) -> bool:
        """Whether trials with different numbers of workers have shown that it is what limits this one."""
        return self._fitted is not None and self._fitted[1].limit == "storage" and "storage" in self._fitted[0].floors

    def job_gain(self, speed_up: float) -> float:
        return 1 / (1 - self._presence * (1 - 1 / speed_up)) - 1

    def enough_workers(self, most: int, base: Change | None = None) -> int | None:
        """The fewest that give nearly all that up to `most` would. None if nothing can be predicted."""

        def rate(workers: int) -> float:
            return self.predict(replace(base or Change(), workers=workers)).samples_per_s or 0

        low = self._facts.workers + 1
        while most > low and not self.withheld and not rate(most):  # so many would not fit in memory
            most = max(low, most * 2 // 3)
        if not (wanted := _NEARLY_BEST * rate(high := max(most, low))):
            return None
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if rate(middle) >= wanted else (middle + 1, high)
        return low


class Forecasts:
    """Keeps models, which cost too much to make for every rank or at every look."""

    def __init__(self) -> None:
        self._models: dict[int, tuple[Model, Entry]] = {}

    def model(self, job: Job, entry: Entry) -> Model:
        ranks = job.ranks(entry)
        entry = ranks.studied[0].entry if ranks.are_in_step else entry
        if id(entry.trial) not in self._models:
            self._models[id(entry.trial)] = Model(job, entry), entry  # the entry keeps that id from being used again
        return self._models[id(entry.trial)][0]
