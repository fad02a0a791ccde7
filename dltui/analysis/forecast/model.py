"""Predictions: how fast a job would run after a change, how sure that is, and when nothing can be said."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from statistics import fmean

from dltui.analysis.forecast.altering import Alteration
from dltui.analysis.forecast.change import Change
from dltui.analysis.forecast.crowding import Crowding
from dltui.analysis.forecast.fitting import fit
from dltui.analysis.forecast.simulation import Outcome, Plan, simulate
from dltui.analysis.intervals import rate_of_blocks
from dltui.analysis.job import Job
from dltui.analysis.measures import gain_of_the_whole
from dltui.analysis.pausing import recurring_pauses
from dltui.analysis.resource_fit import Footprint, why_too_big
from dltui.analysis.storage import storage_trials
from dltui.model.units import number, percent, plural, seconds
from dltui.session.reading import Entry

# Nothing is predicted if the model misses the measured rate by more than this share,
_MOST_MISS = 0.15
# or if that rate is known no better than this,
_MOST_WANDER = 0.35
# or if a hypervisor takes more than this share of the time.
_MOST_STOLEN = 0.2
# Workers deliver in waves, which a short trial has few of, so its rate may wander this much more for one wave.
_WANDER_OF_WAVES = 6
# A batch that takes this many times the mean is a burst, and not noise.
_BURST = 3
# The machine is crowded if other processes take this share of the cores,
_CROWDED_BY = 0.3
# and the loading waits for a core for this share of its time.
_CROWDED_DELAY = 0.12
# A prediction has this error of its own,
_OWN_ERROR = 0.05
# and this much more for each factor of e between it and the measured rate.
_ERROR_PER_E_FOLD = 0.1
# Two cores may be one physical core, which a virtual machine hides. The second then adds about this much to the first.
_SECOND_THREAD = 0.25
_NEARLY_BEST = 0.97
_MOSTLY_BLOCKED = 0.3
_RECENT_BLOCKS_NS = 240e9
_THREADS_MEET = "workers compete with the training's own threads for cores, so only a trial can tell"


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
    course = entry.trial.course
    if (course.phases or entry.trial.totals().count("step.paused")) and (usual := course.pace.usual).busy_s:
        # Its blocks would take the pauses and the other phases for noise.
        return 2 * math.sqrt(usual.variance / usual.calls) * usual.calls / usual.seconds
    blocks, ns = [], 0.0
    for block in reversed(entry.trial.blocks):
        if ns < _RECENT_BLOCKS_NS:
            blocks.append(block)
            ns += block[1]
    estimate = rate_of_blocks(blocks[::-1])
    return (estimate and estimate.margin) or 0.0


def _step_floor(plan: Plan) -> float:
    """The time from one call to the next if nothing waited for data."""
    return max(plan.floors.get("gpu", 0), *(rank.step for rank in plan.ranks))


def _slowing_on_shared_cores(plan: Plan, cycle: float) -> float:
    """How many times as long its computing would take at this pace, if each two of its cores were one physical core."""
    cpu = fmean(rank.loading_cpu + rank.other_cpu for rank in plan.ranks) * plan.ranks_on_machine
    busy, physical = min(cpu / cycle, plan.cores), max(1.0, plan.cores / 2)
    if busy <= physical:
        return 1.0
    return busy / (physical + _SECOND_THREAD * (busy - physical))


class Model:
    """One loader of a job, with all of its ranks, as it was measured when this was made."""

    def __init__(self, job: Job, entry: Entry) -> None:
        self._job, self._entry = job, entry
        self._facts = facts = job.measures(entry)
        self._predictions: dict[Change, Prediction] = {}
        self._fitted: tuple[Plan, Outcome] | None = None
        self.withheld = self._why_unmeasured()
        if not self.withheld:
            self._fitted = fit(job, entry)
            self._cycle, self._rate = facts.cycle_ns / 1e9, facts.totals.samples / facts.totals.seconds
            self._presence = job.presence(entry)
            self._loss = job.loss(entry)
            self._wander = _wander(entry)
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
        if feeding := self._job.feeding(self._entry):
            return f"{feeding.through} calls this loader, so its calls do not show the training's step"
        if facts.trial.traits.get("loads_in_background") and not facts.trial.flow.keys() & facts.totals.stages.keys():
            return "its library does not tell what its stages cost"
        timed_ns = facts.totals.count("fetch.wall") if facts.workers else facts.wall
        if not (facts.trial.flow or timed_ns) or facts.totals.cpu_cores is None:
            return "what the loading costs has not been measured"
        return None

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
        settings = {name: value for name in ("workers", "prefetch") if (value := getattr(change, name)) is not None}
        if "prefetch" in settings and not settings.get("workers", facts.workers):
            return "prefetch needs at least one worker"
        if self._is_below_the_trials(change):
            return "the storage is at its limit, and only a trial can tell how few workers would fill it"
        ranks = self._job.ranks(self._entry)
        footprints = [Footprint.recorded(facts.trial)] * len(ranks.on_machine_of(self._entry))
        if too_big := why_too_big(footprints, settings, self._entry.node.system):
            return too_big
        if Crowding(facts, ranks.pool(facts)).hides_the_gain_of(change):
            return _THREADS_MEET
        return None

    def _is_below_the_trials(self, change: Change) -> bool:
        """With one count of workers, it is unknown how long full storage takes for a read that meets no queue."""
        if change.workers is None or change.workers >= self._facts.workers or not self.is_storage_full:
            return False
        return all(each.workers >= self._facts.workers for each in storage_trials(self._job, self._facts))

    def predict(self, change: Change) -> Prediction:
        """Raises UsageError for a stage that the loader does not have."""
        if change not in self._predictions:
            self._predictions[change] = self._predict(change)
        return self._predictions[change]

    def _predict(self, change: Change) -> Prediction:
        if self._fitted is None:
            return Prediction(withheld=self.withheld)
        if change.faster and (of_pauses := self._with_shorter_pauses(change)):
            return of_pauses
        # This comes first, so that a misspelt stage is named even where the prediction is withheld.
        altered = Alteration(self._facts, self._fitted[0], change)
        if reason := self.withheld or self._why_not(change):
            return Prediction(withheld=reason)
        return self._of(altered)

    def _with_shorter_pauses(self, change: Change) -> Prediction | None:
        """None unless the change names one. A pause lies outside the plan, so its time is only taken off."""
        shares = {pause.name.removesuffix("()"): pause.share for pause in reversed(recurring_pauses(self._job))}
        factors = {name.removesuffix("()"): factor for name, factor in change.faster}
        if factors.keys().isdisjoint(shares):
            return None
        saved = sum(share * (1 - 1 / factors[name]) for name, share in shares.items() if name in factors)
        others = tuple(each for each in change.faster if each[0].removesuffix("()") not in shares)
        rest = self.predict(replace(change, faster=others))
        if rest.gain is None or not (rest.gain_interval and rest.samples_per_s and rest.interval):
            return rest
        gain, low, high = (1 / max(1 / (1 + each) - saved, 1e-6) - 1 for each in (rest.gain, *rest.gain_interval))
        # Only the pauses within an epoch are in a loader's own rate.
        rest_ns = self._facts.totals.samples / rest.samples_per_s * 1e9
        faster = rest_ns / (rest_ns - self._facts.paused_ns * saved / sum(shares.values()))
        rates = rest.interval[0] * faster, rest.interval[1] * faster
        return replace(
            rest, samples_per_s=rest.samples_per_s * faster, interval=rates, gain=gain, gain_interval=(low, high)
        )

    def _corrected(self, outcome: Outcome, plan: Plan) -> float:
        """What the model missed of the baseline belongs to the waiting, and shrinks or grows with it."""
        assert self._fitted
        before, base = self._fitted
        floor, old_floor = _step_floor(plan), _step_floor(before)
        weight = outcome.cycle / base.cycle
        if base.cycle >= 1.1 * old_floor:  # The step does not set the pace.
            waits = (outcome.cycle - floor) / max(base.cycle - old_floor, 1e-9)
            weight = min(waits, max(1.0, weight))
        return max(
            outcome.cycle + (self._cycle - base.cycle) * weight, min(floor, outcome.cycle * (1 + self._miss)), 1e-9
        )

    def _may_fill_storage(self, plan: Plan) -> bool:
        """One count of workers cannot show whether the storage would serve more."""
        facts, workers = self._facts, plan.ranks[0].workers
        is_blocked = plan.ranks[0].blocked > _MOSTLY_BLOCKED * (plan.ranks[0].blocked + plan.ranks[0].computing)
        most_seen = max((max(each.active_workers, 1) for each in storage_trials(self._job, facts)), default=1)
        return is_blocked and workers > round(most_seen) and "storage" not in plan.floors

    def _of(self, altered: Alteration) -> Prediction:
        assert self._fitted
        outcome, assumes = simulate(altered.plan), list(altered.assumes)
        speed_up = self._cycle / self._corrected(outcome, altered.plan)
        size = abs(math.log(speed_up))
        error = math.hypot(
            self._miss, min(self._wander, _MOST_WANDER) / 2, _OWN_ERROR + _ERROR_PER_E_FOLD * size
        ) * min(1.0, 0.3 + 3 * size)
        low, high = speed_up / (1 + error), speed_up * (1 + error)
        if self._may_fill_storage(altered.plan):
            assumes.append("storage keeps up with more readers, which a trial with more workers would show")
            low = min(low, 1.0)
        slowing = _slowing_on_shared_cores(altered.plan, self._cycle / speed_up)
        slowing /= _slowing_on_shared_cores(self._fitted[0], self._cycle)
        if (on_shared_cores := max(speed_up / slowing, 1.0)) < low:
            assumes.append("the work costs no more when more cores share it, which it often does")
            low = on_shared_cores
        if not altered.touches_the_step:
            most = self._cycle / max(_step_floor(altered.plan), 1e-9)
            low, speed_up, high = (min(each, max(most, 1.0)) for each in (low, speed_up, high))
        if self._facts.is_job and self._loss.gpu_idle is None:
            assumes.append("all of the wait is lost time, although a GPU may be busy during part of it")
        is_away = self._facts.totals.count("step.away") / self._facts.totals.calls > 0.5e9 * altered.plan.ranks[0].step
        limit = outcome.limit
        if limit == "step" and is_away:
            limit = "other loaders"
        spread = 1 + math.hypot(min(self._wander, _MOST_WANDER) / 2, 0.02)
        return Prediction(
            self._rate_at(speed_up),
            (self._rate_at(low) / spread, self._rate_at(high) * spread),
            self.job_gain(speed_up),
            (self.job_gain(low), self.job_gain(high)),
            limit,
            tuple(assumes),
        )

    def _rate_at(self, speed_up: float) -> float:
        """Like a measured rate, it has the pauses within an epoch in it."""
        totals = self._facts.totals
        return totals.samples / (totals.ns / speed_up + self._facts.paused_ns) * 1e9

    @property
    def is_storage_full(self) -> bool:
        """Whether its reads, or trials with other numbers of workers, have shown that it is what limits this one."""
        return self._fitted is not None and self._fitted[1].limit == "storage" and "storage" in self._fitted[0].floors

    def job_gain(self, speed_up: float) -> float:
        return gain_of_the_whole(self._presence, speed_up)

    def enough_workers(self, most: int, base: Change | None = None) -> int | None:
        """The fewest that give nearly all that up to `most` would. None if nothing can be predicted."""

        def rate(workers: int) -> float:
            return self.predict(replace(base or Change(), workers=workers)).samples_per_s or 0

        low = self._facts.workers + 1
        while most > low and not self.withheld and not rate(most):  # So many would not fit, or would crowd the step.
            most = max(low, most * 2 // 3)
        high = max(most, low)
        wanted = _NEARLY_BEST * rate(high)
        if not wanted:
            return None
        while low < high:
            middle = (low + high) // 2
            if rate(middle) >= wanted:
                high = middle
            else:
                low = middle + 1
        return low


class Forecasts:
    """Keeps models, which cost too much to make for every rank or at every look."""

    def __init__(self) -> None:
        self._models: dict[int, tuple[Model, Entry]] = {}

    def model(self, job: Job, entry: Entry) -> Model:
        ranks = job.ranks(entry)
        if ranks.are_in_step:
            entry = ranks.studied[0].entry
        if id(entry.trial) not in self._models:
            self._models[id(entry.trial)] = Model(job, entry), entry  # the entry keeps that id from being used again
        return self._models[id(entry.trial)][0]
