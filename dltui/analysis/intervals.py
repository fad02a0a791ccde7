"""How sure a throughput is, and whether two differ.

One call's time depends on the calls before it, so the interval comes from how the rates of eight stretches differ. It
is widened if neighbouring stretches are alike. It is doubled for loading that computes, because the speed of a core
drifts more slowly than a short trial can see.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, stdev

from dltui.session.state import Trial

_GROUPS, _LEAST_GROUPS = 8, 4
_MOST_CORRELATION = 0.5
_TELLING_REPEATS, _FAR_BETTER = 3, 1.25
# Two runs differ by more than either shows within itself: memory layout, clock speed, the machine's other work.
_BETWEEN_RUNS = 0.01
# A rate falls by up to twice this share of the time that a hypervisor takes.
_OF_STOLEN = 0.4
_T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)


def _t_95(degrees: float) -> float:
    if degrees > len(_T_95):
        return 1.96 + 2.6 / degrees
    return _T_95[max(1, int(degrees)) - 1]


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float | None = None
    """The standard error, as a share of the value; None where there was too little to tell."""
    degrees: float = 0
    stolen: float = 0
    """The share of the time that a hypervisor took."""

    @classmethod
    def from_interval(cls, value: float, interval: Sequence[float] | None, stolen: float) -> Estimate:
        if not interval:
            return cls(value)
        return cls(value, math.log(interval[1] / value) / _t_95(_GROUPS - 1), _GROUPS - 1, stolen)

    @property
    def margin(self) -> float | None:
        """Half of the 95% interval, as a share of the value."""
        if self.error is None:
            return None
        return self.error * _t_95(self.degrees)

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        factor = math.exp(min(self.margin, 20))
        return self.value / factor, self.value * factor

    @property
    def verdict(self) -> str:
        """For a ratio of two throughputs: whether its interval lies wholly on one side of 1."""
        low, high = self.interval or (0, math.inf)
        if low > 1:
            return "faster"
        if high < 1:
            return "slower"
        return "unclear"


def rate_of_blocks(blocks: Sequence[tuple[float, float]]) -> Estimate | None:
    """Batch means: successive calls are correlated, so the spread is taken between a few long stretches."""
    samples, ns = sum(block[0] for block in blocks), sum(block[1] for block in blocks)
    if samples <= 0 or ns <= 0:
        return None
    groups, reached = [[0.0, 0.0]], 0.0
    for block_samples, block_ns in blocks:
        if groups[-1][0] and reached + block_ns / 2 > ns * len(groups) / _GROUPS:
            groups.append([0.0, 0.0])
        groups[-1][0] += block_samples
        groups[-1][1] += block_ns
        reached += block_ns
    count, rate = len(groups), samples / ns
    if count < _LEAST_GROUPS:
        return Estimate(rate * 1e9)
    residuals = [group_samples - rate * group_ns for group_samples, group_ns in groups]
    squares = sum(residual**2 for residual in residuals)
    # Stretches that resemble their neighbours, as in a drift, hold less evidence than their number suggests.
    alike = 0.0
    if squares:
        correlation = sum(a * b for a, b in pairwise(residuals)) / squares + 1 / count
        alike = min(max(correlation, 0), _MOST_CORRELATION)
    variance = squares * count / (count - 1) * (1 + alike) / (1 - alike)
    return Estimate(rate * 1e9, math.sqrt(variance) / samples, count - 1)


def _rate_of(trial: Trial) -> Estimate | None:
    estimate, totals = rate_of_blocks(trial.blocks), trial.totals()
    if estimate is None or estimate.error is None:
        return estimate
    # A core's speed wanders at every time scale, so a trial that computes sees only about half of its own error.
    computing = min(1.0, totals.cpu_cores or 0) * (totals.wait_share or 0)
    return replace(estimate, error=estimate.error * (1 + computing), stolen=totals.usage.stolen_share or 0)


def throughput(*repeats: Trial, by_tokens: bool = False) -> Estimate | None:
    """The pooled rate of trials with the same settings: samples a second, or tokens without padding if `by_tokens`."""
    rates = []
    for trial in repeats:
        rate = _rate_of(trial)
        if rate is None:
            continue
        if not by_tokens:
            rates.append(rate)
        elif tokens := trial.totals().tokens_per_sample:
            rates.append(replace(rate, value=rate.value * tokens))
    return pooled(rates)


def in_tokens(trials: Iterable[Trial]) -> bool:
    """Whether these are to be judged by their tokens: a sample may hold any number of them."""
    measured = [trial for trial in trials if trial.rate]
    return bool(measured) and all(trial.tokens_per_s for trial in measured)


def pooled(found: Sequence[Estimate]) -> Estimate | None:
    if not found:
        return None
    if len(found) == 1:
        return found[0]
    mean = fmean(estimate.value for estimate in found)
    between = Estimate(mean, stdev(estimate.value for estimate in found) / mean / math.sqrt(len(found)), len(found) - 1)
    errors = [estimate.error for estimate in found if estimate.error is not None]
    if len(errors) < len(found):
        return between
    within = Estimate(mean, math.hypot(*errors) / len(errors), sum(estimate.degrees for estimate in found))
    # If repeats differ by more than their own errors predict, their spread is used as the error.
    # It is also used where they agree far better: a short trial's own error is mostly the waves of its workers.
    agree = len(found) >= _TELLING_REPEATS and _FAR_BETTER * (between.margin or 0) < (within.margin or 0)
    stolen = fmean(estimate.stolen for estimate in found)
    if agree or (between.error or 0) > (within.margin or 0):
        return replace(between, stolen=stolen)
    return replace(within, stolen=stolen)


def ratio(before: Estimate, after: Estimate) -> Estimate:
    if before.error is None or after.error is None:
        return Estimate(after.value / before.value)
    unseen = _BETWEEN_RUNS**2 + (_OF_STOLEN * (after.stolen - before.stolen)) ** 2 / 2
    variances = [each.error**2 + unseen for each in (before, after) if each.error is not None]
    degrees = sum(variances) ** 2 / sum(v**2 / each.degrees for v, each in zip(variances, (before, after), strict=True))
    return Estimate(after.value / before.value, math.sqrt(sum(variances)), degrees)
