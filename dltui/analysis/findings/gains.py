"""What a change of settings gains: as it was measured, if the session has tried it, and otherwise by the model."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import ratio, throughput
from dltui.session.state import Trial

Basis = Literal["measured", "modelled", "ceiling"]


class Gain(NamedTuple):
    """For the whole job, where 0.5 is half as fast again. Without a value, `withheld` may say why."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    basis: Basis | None = None
    withheld: str | None = None


def _same_but(trial: Trial, names: set[str]) -> tuple[str, dict[str, Any]]:
    return trial.source, {name: value for name, value in trial.knobs.items() if name not in names}


def measured_gain(facts: Evidence, change: Change) -> Gain | None:
    wanted = change.settings
    if not wanted:
        return None
    free = set(wanted)
    if not facts.workers:  # A loader without workers has no prefetch.
        free.add("prefetch")
    tried = [
        each.trial
        for each in facts.job.trials_of(facts.entry)
        if each.trial is not facts.trial
        and wanted.items() <= each.trial.knobs.items()
        and _same_but(each.trial, free) == _same_but(facts.trial, free)
        and facts.job.measures(each).is_enough
    ]
    before, after = throughput(facts.trial), throughput(*tried)
    if not (before and after and (found := ratio(before, after)).interval):
        return None
    low, high = map(facts.of_the_job, found.interval)
    return Gain(facts.of_the_job(found.value), (low, high), "measured")


def gain_of(facts: Evidence, change: Change) -> Gain:
    if measured := measured_gain(facts, change):
        return measured
    predicted = facts.model.predict(change)
    if predicted.gain is None:
        return Gain(withheld=predicted.withheld)
    return Gain(predicted.gain, predicted.gain_interval, "modelled")
