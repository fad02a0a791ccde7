"""Predictions and the gains of findings, in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dltui.analysis.findings import Finding
from dltui.analysis.forecast import Prediction
from dltui.model import units
from dltui.protocol.events import FORMAT

_NO_CHANGE = 0.04
_TIMES_FROM = 2
_LIMITS = {
    "step": "the training step",
    "gpu": "the GPU",
    "workers": "the number of workers",
    "storage": "waiting for storage",
    "cores": "the cores",
    "sampler": "the sampler",
    "loading": "the loading itself",
}


def _gain_range(gain: float, interval: Sequence[float]) -> str:
    """A gain and its interval, all as factors or all as percentages."""
    gains = (gain, *interval)
    if gain >= _TIMES_FROM:
        usual, low, high = (f"{1 + each:,.1f}x" for each in gains)
    else:
        usual, low, high = (f"{each:+,.0%}".replace("-0%", "+0%") for each in gains)
    return f"about {usual} ({low} to {high})"


def gain_words(finding: Finding, names_the_setting: bool = False) -> str:
    """A sentence that says what the gain rests on. It is empty if the finding is not about speed."""
    if finding.predicted_gain is not None and finding.predicted_interval:
        basis = "Measured" if finding.gain_basis == "measured" else "Modelled"
        of_what = f" of {finding.setting}" if names_the_setting and finding.setting else ""
        return f"{basis} gain{of_what}: {_gain_range(finding.predicted_gain, finding.predicted_interval)}."
    if finding.gain:
        return f"Gain unknown (ceiling {units.change(1 + finding.gain)})."
    return ""


def advice_words(finding: Finding) -> str:
    """The advice, and what it would gain."""
    return f"{finding.advice} {gain_words(finding, names_the_setting=True)}".strip()


def line_words(finding: Finding) -> str:
    return "  ".join(filter(None, (finding.line, finding.code)))


def _change_of_speed(gain: float, interval: Sequence[float]) -> str:
    if max(map(abs, interval)) < _NO_CHANGE:
        return "The job would run about as fast as now."
    if gain >= _TIMES_FROM:
        return f"The job's speed would be {_gain_range(gain, interval)} of what it is now."
    return f"The job's speed would change by {_gain_range(gain, interval)}."


def prediction_lines(prediction: Prediction) -> list[str]:
    rate, interval = prediction.samples_per_s, prediction.interval
    if rate is None or interval is None or prediction.gain is None or prediction.gain_interval is None:
        return [f"No prediction: {prediction.withheld}."]
    lines = [
        _change_of_speed(prediction.gain, prediction.gain_interval),
        f"This loader would give {units.number(rate)} samples/s "
        f"({units.number(interval[0])} to {units.number(interval[1])}), "
        f"and the limit would then be {_LIMITS.get(prediction.limit or '', prediction.limit)}.",
    ]
    return lines + [f"This assumes that {assumption}." for assumption in prediction.assumes]


def prediction_fields(prediction: Prediction) -> dict[str, Any]:
    """What `whatif --json` writes."""
    return {
        "format": FORMAT,
        "samples_per_s": prediction.samples_per_s,
        "interval": prediction.interval and list(prediction.interval),
        "gain": prediction.gain,
        "gain_interval": prediction.gain_interval and list(prediction.gain_interval),
        "limit": prediction.limit,
        "assumes": None if prediction.withheld else list(prediction.assumes),
        "withheld": prediction.withheld,
    }
