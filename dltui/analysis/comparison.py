"""Comparing two runs from their summaries: two whole jobs, or else the trials of two sets of settings."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dltui.analysis import surroundings
from dltui.analysis.comparing import changes
from dltui.analysis.comparing.costs import DATA, Costs, costs_of_trials
from dltui.analysis.comparing.moves import Accounts, tokens_differ_by_chance
from dltui.analysis.intervals import Estimate, pooled, ratio
from dltui.model.errors import UsageError
from dltui.model.loader_names import LoaderName

# A stage is named if its time moved by this share of itself,
_MOVED_BY = 0.1
# and by this share of all the work, or of the consumer's time if that is more.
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
    job: Costs | None = None
    """Given if the whole job counts. `repeats` are then all trials of its training loader, the newest first."""
    other_loaders: Sequence[Mapping[str, Any]] = ()
    around: Mapping[str, Any] | None = None
    """The summary's `surroundings`."""

    def whole_leeway(self) -> float:
        if self.leeway is None:
            return leeway_of(self.repeats)
        return self.leeway

    @property
    def has_tokens(self) -> bool:
        if self.job:
            return bool(self.job.tokens)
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

    def costs(self) -> Costs:
        return self.job or costs_of_trials(self.repeats, self.estimate())

    def _rate(self, by_tokens: bool) -> float:
        if self.job:
            return self.job.work(by_tokens) / self.job.loop_s
        return self.estimate(by_tokens).value

    def described(self) -> dict[str, Any]:
        costs = self.costs()
        return {
            "name": self.name,
            "trials": sorted(each["trial"] for each in self.repeats),
            "samples_per_s": self._rate(by_tokens=False),
            "tokens_per_s": self._rate(by_tokens=True) if self.has_tokens else None,
            "seconds": costs.loop_s,
            "steps": costs.steps,
            "samples": costs.samples,
            "tokens": costs.tokens,
        }

    def stage_ms(self) -> dict[str, float]:
        """For each sample, so that another batch size does not look like a change."""
        ms, samples = Counter[str](), Counter[str]()
        for trial in self.repeats:
            for stage in trial["stages"]:
                if stage["mean_ms"] is not None and trial["samples"]:
                    ms[stage["name"]] += stage["mean_ms"] * stage["calls"]
                    samples[stage["name"]] += trial["samples"]
        return {name: ms[name] / samples[name] for name in ms}

    def line_of(self, stage: str) -> dict[str, str | None]:
        """The line of a stage's largest part, and its text."""
        parts = [part for trial in self.repeats for part in trial.get("loading", []) if part["stage"] == stage]
        largest: Mapping[str, Any] = max(parts, key=lambda part: part["share"], default={})
        return {key: largest.get(key) and str(largest[key]) for key in ("line", "code")}

    def check(self) -> None:
        """Raises what a malformed summary would raise later."""
        self.costs().check()
        for read in (self.described, self.settings, self.other_settings):
            read()
        for stage in self.stage_ms():
            self.line_of(stage)

    def settings(self) -> dict[str, Any]:
        return {"source": self.repeats[0]["source"], **self.repeats[0]["knobs"]}

    def other_settings(self) -> dict[str, dict[str, Any]]:
        """The settings of a job's other loaders, by their labels. The rest of a loader's name holds a line's number."""
        return {LoaderName.parse(each["loader"]).label: dict(each["knobs"]) for each in self.other_loaders}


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


def _moved_stages(a: Side, b: Side) -> list[dict[str, Any]]:
    """The stages whose time has clearly changed, the largest change first."""
    old, new = a.stage_ms(), b.stage_ms()
    # A stage's time and its samples are on different lines of a log, and in a gap either may be missing.
    if not (old and new) or any(gap["what"] == "measurements" for side in (a, b) for gap in side.gaps):
        return []
    consumer_ms = min(1e3 / side.estimate().value for side in (a, b))
    least_ms = _OF_THE_WORK * max(sum(old.values()), sum(new.values()), consumer_ms)
    moves = {name: new.get(name, 0) - old.get(name, 0) for name in {**old, **new}}
    stages = []
    for name in sorted(moves, key=lambda name: -abs(moves[name])):
        if abs(moves[name]) > max(_MOVED_BY * old.get(name, 0), least_ms):
            slower = b if moves[name] > 0 else a
            stages.append({"name": name, "a_ms": old.get(name), "b_ms": new.get(name), **slower.line_of(name)})
    return stages


def _listed(differences: Mapping[str, list[Any]], kind: str, prefix: str = "") -> list[dict[str, Any]]:
    return [{"what": prefix + name, "a": a, "b": b, "kind": kind} for name, (a, b) in differences.items()]


def _without_line_shift(settings: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """A job's source ends with the line that makes its loader, which any edit above it moves."""
    sources = {re.sub(r"(\.py):\d+$", r"\1", str(each)) for each in settings.get("source", ())}
    return {name: values for name, values in settings.items() if name != "source" or len(sources) > 1}


def _other_settings(a: Side, b: Side) -> list[dict[str, Any]]:
    """A short run may end before it comes to a loader, so only the loaders of both count."""
    found = []
    ranks = [side.repeats[0].get("world_size") for side in (a, b)]
    if all(ranks) and ranks[0] != ranks[1]:
        found += _listed({"ranks": ranks}, "setting")
    old, new = a.other_settings(), b.other_settings()
    for label in old:
        if label in new:
            found += _listed(_differences(old[label], new[label]), "setting", f"{label} ")
    return found


def _around(a: Side, b: Side, machine: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    if a.around is None or b.around is None:  # The summary of an earlier release has only its machine.
        return _listed({name: values for name, values in machine.items() if None not in values}, "machine")
    found = surroundings.differences(a.around, b.around)
    return [{"what": each.what, "a": each.a, "b": each.b, "kind": "around"} for each in found]


def _judged(gain: Estimate) -> dict[str, Any]:
    return {"ratio": gain.value, "interval": gain.interval and list(gain.interval), "verdict": gain.verdict}


def compare(a: Side, b: Side) -> dict[str, Any]:
    """Either both sides have a `job`, or neither has."""
    by_tokens = a.has_tokens and b.has_tokens
    if by_tokens and a.job and b.job:
        by_tokens = not tokens_differ_by_chance(a.job, b.job)
    accounts = Accounts(a.costs(), b.costs(), by_tokens)
    stages = _moved_stages(a, b)
    if a.job and b.job:
        gain = accounts.gain()
        if not any(move.a.kind == DATA and accounts.has_moved(move) for move in accounts.moves):
            stages = []  # The job did not feel them.
    else:
        gain = ratio(a.estimate(by_tokens), b.estimate(by_tokens))
    _refuse_if_in_doubt(gain, a, b)
    without_incidents = None
    if accounts.a.incidents or accounts.b.incidents:
        without_incidents = _judged(accounts.gain(with_incidents=False))
    settings = _differences(a.settings(), b.settings())
    machine = _differences(*({name: side.machine.get(name) for name in _MACHINE} for side in (a, b)))
    return {
        **_judged(gain),
        "unit": "tokens_per_s" if by_tokens else "samples_per_s",
        "scope": "job" if a.job else "trial",
        "without_incidents": without_incidents,
        "a": a.described(),
        "b": b.described(),
        "changes": [
            *changes.time_changes(accounts, stages),
            *_listed(_without_line_shift(settings), "setting"),
            *_other_settings(a, b),
            *_around(a, b, machine),
        ],
        "unknown": surroundings.unknown(a.around, b.around),
        "account": changes.account(accounts),
        "stages": stages,
        "settings": settings,
        "machine": machine,
        "gaps": _gaps(a, b),
    }


def withheld(a: Side, b: Side) -> dict[str, Any]:
    """The result for runs that miss too many records to be compared."""
    no_ratio = {"ratio": None, "interval": None, "verdict": "unclear"}
    return {**no_ratio, "a": a.described(), "b": b.described(), "gaps": _gaps(a, b)}


def _gaps(a: Side, b: Side) -> list[dict[str, Any]]:
    return [{"side": key, **gap} for key, side in (("a", a), ("b", b)) for gap in side.gaps]
