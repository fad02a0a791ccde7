"""What a change of settings gains: as it was measured, if the session has tried it, and otherwise by the model."""

from __future__ import annotations

from typing import Literal, NamedTuple

from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import ratio, throughput
from dltui.analysis.storage import alike_trials

Basis = Literal["measured", "modelled", "ceiling"]


class Gain(NamedTuple):
    """For the whole job, where 0.5 is half as fast again. Without a value, `withheld` may say why."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    basis: Basis | None = None
    withheld: str | None = None


def _measured_gain(facts: Evidence, change: Change) -> Gain | None:
    wanted = change.settings
    if not wanted:
        return None
    free = set(wanted)
    if not facts.workers:  # A loader without workers has no prefetch.
        free.add("prefetch")
    others = [each.trial for each in alike_trials(facts.job, facts, free) if each.trial is not facts.trial]
    tried = [trial for trial in others if wanted.items() <= trial.knobs.items()]
    before, after = throughput(facts.trial), throughput(*tried)
    if not (before and after and (found := ratio(before, after)).interval):
        return None
    low, high = map(facts.of_the_job, found.interval)
    return Gain(facts.of_the_job(found.value), (low, high), "measured")


def gain_of(facts: Evidence, change: Change) -> Gain:
    if measured := _measured_gain(facts, change):
        return measured
    predicted = facts.model.predict(change)
    if predicted.gain is None:
        return Gain(withheld=predicted.withheld)
    return Gain(predicted.gain, predicted.gain_interval, "modelled")
