"""Comparing two sets of settings, from their trials' summaries."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from dltui.analysis.intervals import Estimate, pooled, ratio
from dltui.model.errors import UsageError

# A stage is named if its time moved by this share of itself,
_MOVED_BY = 0.1
# and by this share of all the work.
_OF_THE_WORK = 0.03
_MACHINE = ("host", "cpu_model", "cores", "memory")


class TooMuchMissing(UsageError):
    """Records are missing that could change the verdict."""


def leeway_of(repeats: Sequence[Mapping[str, Any]]) -> float:
    """By what factor the true rate might be higher or lower. The missing time may have held no sample at all."""
    missing = [each.get("missing_s", 0) for each in repeats]
    if None in missing:
        return math.inf
    if not any(missing):
        return 1
    return max(1 + seconds / (each["seconds"] or 1e-9) for seconds, each in zip(missing, repeats, strict=True))


@dataclass(frozen=True)
class Side:
    name: str
    repeats: Sequence[Mapping[str, Any]]
    machine: Mapping[str, Any]
    gaps: Sequence[Mapping[str, Any]] = ()
    leeway: float | None = None
    """If it is not that of its repeats alone, as when they were chosen from others that lack records."""

    def whole_leeway(self) -> float:
        if self.leeway is None:
            return leeway_of(self.repeats)
        return self.leeway

    @property
    def has_tokens(self) -> bool:
        return all(each.get("tokens_per_s") for each in self.repeats)

    def estimate(self, by_tokens: bool = False) -> Estimate:
        estimates = []
        for trial in self.repeats:
            if rate := trial["samples_per_s"]:
                estimate = Estimate.from_interval(rate, trial["samples_per_s_interval"], trial.get("stolen_share") or 0)
                if by_tokens:
                    estimate = replace(estimate, value=trial["tokens_per_s"])
                estimates.append(estimate)
        found = pooled(estimates)
        if found is None:
            raise UsageError(f"{self.name} has no measured trial")
        return found

    def described(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "trials": [each["trial"] for each in self.repeats],
            "samples_per_s": self.estimate().value,
            "tokens_per_s": self.estimate(by_tokens=True).value if self.has_tokens else None,
        }

    def stage_ms(self) -> dict[str, float]:
        """For each sample, so that another batch size does not look like a change."""
        times: dict[str, list[float]] = {}
        for trial in self.repeats:
            for stage in trial["stages"]:
                if stage["mean_ms"] is not None and trial["samples"]:
                    times.setdefault(stage["name"], []).append(stage["mean_ms"] * stage["calls"] / trial["samples"])
        return {name: fmean(values) for name, values in times.items()}


def _differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {name: [a.get(name), b.get(name)] for name in {**a, **b} if a.get(name) != b.get(name)}


def _refuse_if_in_doubt(gain: Estimate, a: Side, b: Side) -> None:
    leeway = a.whole_leeway() * b.whole_leeway()
    if leeway == 1:
        return
    shifted = (replace(gain, value=gain.value * factor) for factor in (1 / leeway, leeway))
    if leeway == math.inf or any(each.verdict != gain.verdict for each in shifted):
        names = " and ".join(side.name for side in (a, b) if side.whole_leeway() > 1)
        gaps = [*a.gaps, *b.gaps]
        said = [f"records that could change the verdict are missing from {names}.", *(gap["text"] for gap in gaps)]
        if any(gap["what"] == "measurements" and gap.get("end_s") is None for gap in gaps):
            said.append("Without --fail-under, SESSION:TRIAL compares what was recorded of one trial.")
        raise TooMuchMissing(" ".join(said).removesuffix("."))


def _moved_stages(old: Mapping[str, float], new: Mapping[str, float]) -> list[str]:
    """The stages whose time has clearly changed, the largest change first."""
    if not (old and new):
        return []
    work = max(sum(old.values()), sum(new.values()))
    moves = {name: abs(new.get(name, 0) - old.get(name, 0)) for name in {**old, **new}}
    moved = [name for name, ms in moves.items() if ms > max(_MOVED_BY * old.get(name, 0), _OF_THE_WORK * work)]
    return sorted(moved, key=lambda name: -moves[name])


def compare(a: Side, b: Side) -> dict[str, Any]:
    by_tokens = a.has_tokens and b.has_tokens
    gain = ratio(a.estimate(by_tokens), b.estimate(by_tokens))
    old, new = a.stage_ms(), b.stage_ms()
    _refuse_if_in_doubt(gain, a, b)
    if any(gap["what"] == "measurements" for side in (a, b) for gap in side.gaps):
        old, new = {}, {}  # a stage's time and its samples are on different lines, and either may be missing
    settings = ({"source": side.repeats[0]["source"], **side.repeats[0]["knobs"]} for side in (a, b))
    return {
        "ratio": gain.value,
        "interval": gain.interval and list(gain.interval),
        "verdict": gain.verdict,
        "unit": "tokens_per_s" if by_tokens else "samples_per_s",
        "a": a.described(),
        "b": b.described(),
        "stages": [{"name": name, "a_ms": old.get(name), "b_ms": new.get(name)} for name in _moved_stages(old, new)],
        "settings": _differences(*settings),
        "machine": _differences(*({name: side.machine.get(name) for name in _MACHINE} for side in (a, b))),
        "gaps": _gaps(a, b),
    }


def withheld(a: Side, b: Side) -> dict[str, Any]:
    """The result for runs that miss too many records to be compared."""
    no_ratio = {"ratio": None, "interval": None, "verdict": "unclear"}
    return {**no_ratio, "a": a.described(), "b": b.described(), "gaps": _gaps(a, b)}


def _gaps(a: Side, b: Side) -> list[dict[str, Any]]:
    return [{"side": key, **gap} for key, side in (("a", a), ("b", b)) for gap in side.gaps]
