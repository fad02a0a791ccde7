"""Memory rises steadily, or the workers copy the consumer's memory by reading it."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    growth_chart,
)
from dltui.analysis.findings.cures import INSTEAD_OF_CYCLE
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.growth import HORIZON_S, memory_slope, slope_of, trend_slope
from dltui.model.units import seconds, size

_COPIED_BYTES = 128 << 20
_RANKS_READ = 64


def rule(facts: Evidence) -> Iterator[Claim]:
    slope, position = memory_slope(facts), facts.trial.position
    if facts.trial.traits.get("cycled") and not (position and position.ended):
        yield _of_cycle(facts)
    elif slope and (slope_of(facts, "shm") or 0) <= 0.6 * slope:
        yield from _of_a_leak(facts, slope)
    elif (copied := median([float(row.get("copied") or 0) for row in facts.loading] or [0])) > _COPIED_BYTES:
        evidence = f"Each worker has copied {size(copied)} of the consumer's memory just by reading it."
        advice = "Hold large Python lists and dicts as numpy or Arrow arrays."
        yield Claim("the workers", evidence, advice, weight=1.5 - HORIZON_S, line=facts.site("loads"))


def _of_cycle(facts: Evidence) -> Claim:
    evidence = "itertools.cycle keeps every batch of the first pass"
    if facts.batch_bytes:
        evidence += f", {size(facts.batch_bytes)} each,"
    evidence += " and then plays those same batches again."
    symptoms = ("shm_pressure", "fd_growth")
    return Claim(
        "itertools.cycle", evidence, INSTEAD_OF_CYCLE, weight=1, line=facts.site("iterated"), explains=symptoms
    )


def _of_a_leak(facts: Evidence, slope: float) -> Iterator[Claim]:
    local = facts.ranks.on_machine_of(facts.entry)
    others = [each.trial for each in local[:_RANKS_READ] if each.trial is not facts.trial]
    read = [slope, *(trend_slope(trial, "memory") or 0 for trial in others)]
    of_all = max(slope, sum(read) / len(read) * len(local))
    left_s = facts.entry.node.system.get("available", facts.machine.memory) / of_all
    if not facts.workers or (slope_of(facts, "consumer_private", 0) or 0) > 0.5 * slope:
        where, line = "the consumer", facts.site("iterated", "loads")
        advice = "Find the list or cache that only grows: keep loss.item() and not tensors, and bound what is cached."
    else:
        where, line = "the workers", facts.site("loads")
        advice = "Bound what the dataset keeps, and hold large Python lists as numpy arrays."
    evidence = f"Memory grows by {size(slope)}/s in {where}"
    if of_all > 1.2 * slope:
        evidence += f", {size(of_all)}/s over {len(local)} ranks"
    evidence += f", and at that rate runs out in {seconds(left_s)}."
    if left_s < HORIZON_S:
        yield Claim(where, evidence, advice, weight=-left_s, line=line)


CAUSE = Cause(
    "memory_growth", Harm.WILL_END_IT, rule, needs=(), chart=growth_chart("Memory", size, "memory", "allocated")
)
