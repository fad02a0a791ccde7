"""How much faster a loader has become, and what that would give its job."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from dltui.analysis.intervals import Estimate, pooled, ratio
from dltui.analysis.job import Job
from dltui.analysis.measures import gain_of_the_whole
from dltui.protocol.baselines import Examination, Timing

# An unchanged loader, timed in two runs on a shared machine, came out between 0.85 and 1.27 times as fast.
_BETWEEN_RUNS = math.log(1.3)
# Student's factor for two laps is 12.7, though that floor says already that runs do not differ by so much.
_STANDARD_ERRORS = 2.5
_LEAST_WAIT = 0.05
# The step varies too, so a job's gain has this error, and this much more for each factor of e in it.
_OWN_ERROR, _ERROR_PER_E_FOLD = 0.05, 0.1


class Pace(NamedTuple):
    """That of the slowest rank, for which the others would wait. Times are for one sample."""

    rate: Estimate
    start_s: float
    loading_s: float
    batch_size: float
    has_workers: bool
    yardstick_s: float
    crowding: float

    def waiting_s(self, step_s: float, speed: float = 1) -> float:
        """Workers load during the step, but nothing hides the start of an epoch."""
        hidden_s = step_s if self.has_workers else 0
        return self.start_s / speed + max(0.0, self.loading_s / speed - hidden_s)


class Gain(NamedTuple):
    """0.5 is half as fast again."""

    value: float
    interval: tuple[float, float]

    @property
    def is_clear(self) -> bool:
        return not self.interval[0] <= 0 <= self.interval[1]


def _pace_of_rank(examined: Examination, timings: Sequence[Timing]) -> Pace | None:
    laps, sizes = [lap for timing in timings for lap in timing["laps"]], examined["epochs"][0]["sizes"]
    if not (laps and sizes):
        return None
    size = fmean(sizes)
    rate = pooled([Estimate(size / (lap["start_s"] + lap["batch_s"])) for lap in laps])
    assert rate is not None
    start_s, loading_s = fmean(lap["start_s"] for lap in laps) / size, fmean(lap["batch_s"] for lap in laps) / size
    return Pace(
        Estimate(1 / (start_s + loading_s), rate.error, rate.degrees),
        start_s,
        loading_s,
        size,
        examined["workers"] > 0,
        fmean(timing["yardstick_s"] for timing in timings),
        fmean(timing["crowding"] for timing in timings),
    )


def pace_of(ranks: Sequence[Examination], second_timings: Sequence[Timing] = ()) -> Pace | None:
    paces = [
        _pace_of_rank(each, [each["timing"], *second_timings[position : position + 1]])
        for position, each in enumerate(ranks)
    ]
    return min(filter(None, paces), key=lambda pace: pace.rate.value, default=None)


def loader_gain(before: Pace, after: Pace) -> Gain:
    """The interval has the spread of the laps, that between any two runs, and how much busier the machine was.

    On a free machine, either run might have been faster by as much as it stood in line for a core.
    """
    estimate = ratio(before.rate, after.rate)
    within = _STANDARD_ERRORS * (estimate.error or 0)
    margin = math.hypot(within, _BETWEEN_RUNS, math.log(after.yardstick_s / before.yardstick_s))
    below, above = (math.exp(math.hypot(margin, math.log(pace.crowding))) for pace in (before, after))
    return Gain(estimate.value - 1, (estimate.value / below - 1, estimate.value * above - 1))


class Watched(NamedTuple):
    """A loader in a watched job. Times are for one sample."""

    step_s: float
    lost_s: float
    presence: float
    """The share of the job's time that those two are."""


def watched_in(job: Job, loader: str) -> Watched | None:
    """`loader` is a part of its name, or empty for the training's. None if too little of it was measured."""
    named = [each for each in job.entries if loader in each.trial.loader and job.measures(each).is_enough]
    if not named:
        return None
    entry = max(named, key=lambda each: (-each.trial.rank, each.number)) if loader else job.main_loader()
    facts = job.measures(entry)
    if not (facts.is_enough and facts.totals.samples and entry.trial.is_probed) or job.feeding(entry):
        return None
    cycle_s, lost = facts.totals.seconds / facts.totals.samples, job.loss(entry).lost
    return Watched(cycle_s * (1 - lost), cycle_s * lost, job.presence(entry))


def job_gain(watched: Watched, before: Pace, after: Pace, gain: Gain, was_unedited: bool) -> Gain:
    """The step is taken to stay as it was. A job that was watched before the edit also shows what it really lost."""
    step_s, modelled_s = watched.step_s, before.waiting_s(watched.step_s)
    lost_s = watched.lost_s if was_unedited else modelled_s

    def at(of_loader: float) -> float:
        new_s = after.waiting_s(step_s, (1 + of_loader) / (1 + gain.value))
        if new_s < modelled_s and modelled_s > _LEAST_WAIT * step_s:
            now_lost_s = lost_s * new_s / modelled_s
        else:
            now_lost_s = max(0.0, lost_s + new_s - modelled_s)
        return gain_of_the_whole(watched.presence, (step_s + lost_s) / max(step_s + now_lost_s, 1e-12))

    value = at(gain.value)
    own_error = 1 + _OWN_ERROR + _ERROR_PER_E_FOLD * abs(math.log1p(value))
    low, high = (1 + at(each) for each in gain.interval)
    return Gain(value, (low / own_error - 1, high * own_error - 1))
