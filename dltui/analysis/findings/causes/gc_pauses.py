"""Python's garbage collector takes the time, in the loading or in the step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dltui.analysis import activities
from dltui.analysis.attribution import hottest_line, sightings
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.stack_samples import LOADING, STEP_AREAS
from dltui.model.units import percent

_WORTH_NAMING = 0.08
_MOSTLY = 0.6
_SYMPTOMS = ("slow_samples", "cpu_saturated", "slow_call")


class _Place(NamedTuple):
    line: str | None
    is_called: bool
    """Whether that line calls the collector, or only sets it off."""


def rule(facts: Evidence) -> Iterator[Claim]:
    totals = facts.totals
    line, is_called = _place(facts, LOADING)
    if facts.wall and (share := min(1.0, totals.count("gc.loading") / facts.wall)) and _is_its_own(facts, is_called):
        where = "as each worker starts (worker_init_fn)" if facts.workers else "once the dataset is built"
        yield Claim(
            "garbage collection",
            f"Python's garbage collector takes {percent(share)} of the loading, and {facts.waits_in_words}.",
            _advice(is_called, where),
            facts.gain_without(share),
            share * min(1.0, 1.5 * facts.worker_load),
            line or facts.site("loads"),
            is_waste=is_called or share > _MOSTLY,
            # Collections that start by themselves may only follow from other work, which makes the objects.
            explains=_SYMPTOMS if is_called or share > _MOSTLY else (),
        )
    line, is_called = _place(facts, *STEP_AREAS)
    if (share := totals.count("gc.step") / totals.ns) >= _WORTH_NAMING and _is_its_own(facts, is_called):
        yield Claim(
            "garbage collection",
            f"Python's garbage collector stops the training step for {percent(share)} of the time.",
            _advice(is_called, "once the model and the data are built"),
            facts.job_gain(1 / max(1 - share, 0.01)),
            line=line,
            harm=Harm.SLOWS_THE_STEP,
        )


def _is_its_own(facts: Evidence, is_called: bool) -> bool:
    """Collections are timed by the clock. Where other processes fill the cores, that is mostly a wait for one."""
    return is_called or facts.pool.others < _MOSTLY * facts.pool.cores


def _place(facts: Evidence, *areas: str) -> _Place:
    """The place where the collector runs."""
    seen = [
        each
        for each in sightings(facts.trial, facts.totals, *areas)
        if not (each.activity and each.activity.nature == "waiting")
    ]
    calls = [each for each in seen if each.activity is activities.COLLECTING]
    return _Place(hottest_line(calls or seen), bool(calls))


def _advice(is_called: bool, where: str) -> str:
    freeze = f"gc.freeze() {where}, so that collections pass over what is already loaded"
    if is_called:
        return f"Drop that gc.collect(), or call {freeze}."
    return f"Call {freeze}. Make fewer Python objects, or raise gc.set_threshold()."


CAUSE = Cause("gc_pauses", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS,), chart=time_chart("garbage collection"))
