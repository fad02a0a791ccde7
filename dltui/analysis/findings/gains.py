"""What a change of settings gains: as it was measured, if the session has tried it, and otherwise by the model."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import ratio, throughput
from dltui.analysis.measures import SEVERAL_THREADS
from dltui.session.state import Trial

Basis = Literal["measured", "modelled", "ceiling"]
_THREADS_MEET = "the workers would take cores from the training's own threads, so only trying (t) can tell"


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


def _would_crowd_the_step(facts: Evidence, change: Change) -> bool:
    """A step's threads wait for each other, so one that loses its core holds all up. The model cannot play that."""
    if not change.workers or facts.step_cores < SEVERAL_THREADS:
        return False
    computing = 1 - facts.blocked / facts.working
    return change.workers * computing + facts.step_cores > facts.pool.cores / facts.pool.ranks


def gain_of(facts: Evidence, change: Change) -> Gain:
    if measured := measured_gain(facts, change):
        return measured
    if _would_crowd_the_step(facts, change):
        return Gain(withheld=_THREADS_MEET)
    predicted = facts.model.predict(change)
    if predicted.gain is None:
        return Gain(withheld=predicted.withheld)
    return Gain(predicted.gain, predicted.gain_interval, "modelled")
