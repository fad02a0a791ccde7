"""Whether a change of settings has helped. The tuner of trials and the tuner of running jobs both go by these rules.

A gain is the rate after a change, divided by the rate before it.
"""

from __future__ import annotations

from dltui.analysis.intervals import Estimate

# Rates that differ by less than this share count as equal.
_NEGLIGIBLE = 0.03
# A gain of this share is believed however noisy the measurement.
_DECISIVE = 0.2
# A smaller gain must stand this many standard errors clear of none.
_STANDARD_ERRORS = 1.5
# This stands in for a standard error that was not measured.
_USUAL_ERROR = 0.05
# A measurement that could hide this gain rules nothing out.
_LARGE_GAIN = 1.5

HOPELESS = 0.7
"""Settings that clearly give less than this part of the best rate need not be measured to the end."""


def has_helped(gain: Estimate, has_shown_before: bool = False) -> bool:
    """More workers cost memory, so a small gain must be clear of most of the noise, or else show twice."""
    if not is_worth_having(gain.value):
        return False
    noise = _STANDARD_ERRORS * (gain.error or _USUAL_ERROR)
    return has_shown_before or gain.value - 1 > min(noise, _DECISIVE)


def is_worth_having(gain: float) -> bool:
    return gain - 1 > _NEGLIGIBLE


def is_as_good(rate: float, best_rate: float) -> bool:
    return rate >= (1 - _NEGLIGIBLE) * best_rate


def is_decisive(gain: Estimate) -> bool:
    """Whether it is so surely large that measuring it again would add nothing."""
    return gain.interval is not None and gain.interval[0] > 1 + _DECISIVE


def could_hide_a_large_gain(gain: Estimate) -> bool:
    return gain.interval is None or gain.interval[1] > _LARGE_GAIN
