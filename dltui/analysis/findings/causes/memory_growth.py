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
from dltui.analysis.findings.growth import HORIZON_S, Outlook, memory_slope, slope_of, trend_slope
from dltui.model.units import seconds, size

_COPIED_BYTES = 128 << 20
_RANKS_READ = 64
_ROOM_FOR_A_CACHE = 0.5  # of the memory that is available


def rule(facts: Evidence) -> Iterator[Claim]:
    slope, position = memory_slope(facts), facts.trial.position
    if facts.trial.traits.get("cycled") and not (position and position.ended):
        yield _of_cycle(facts)
    elif slope and (slope_of(facts, "shm") or 0) <= 0.6 * slope:
        yield from _of_a_leak(facts, slope)
    elif (copied := median([float(row.get("copied") or 0) for row in facts.loading] or [0])) > _COPIED_BYTES:
        evidence = f"Each worker has copied {size(copied)} of the consumer's memory just by reading it."
        advice = "Hold large Python lists and dicts as numpy or Arrow arrays."
        # It is no more than the consumer has, so it ends a job only where memory is short.
        harm = Harm.WILL_END_IT if copied * len(facts.loading) > facts.available_memory else Harm.MAY_BE_MEANT
        yield Claim("the workers", evidence, advice, weight=1.5 - HORIZON_S, line=facts.site("loads"), harm=harm)


def _of_cycle(facts: Evidence) -> Claim:
    evidence = "itertools.cycle keeps every batch of the first pass"
    if facts.batch_bytes:
        evidence += f", {size(facts.batch_bytes)} each,"
    evidence += " and then plays those same batches again."
    symptoms = ("shm_pressure", "fd_growth")
    return Claim(
        "itertools.cycle", evidence, INSTEAD_OF_CYCLE, weight=1, line=facts.site("iterated"), explains=symptoms
    )


def _epoch_s(facts: Evidence) -> float | None:
    """From its length, or else from the highest index that a shuffling sampler has drawn."""
    trial, totals = facts.trial, facts.totals
    if not totals.calls:
        return None
    if calls := (trial.position and trial.position.length) or trial.epoch_calls:
        return calls * totals.seconds / totals.calls
    if totals.samples and trial.order_points and any(each.shuffled for each in trial.openings):
        return max(index for _, index in trial.order_points) * totals.seconds / totals.samples
    return None


def _time_to_fill_a_cache(facts: Evidence) -> float | None:
    """How long a dataset that keeps every sample would grow in all. None if it would have stopped, or that is unknown.

    Each persistent worker has a copy of its own, and meets only a part of the samples in each epoch.
    """
    position, epoch_s = facts.trial.position, _epoch_s(facts)
    if position is None or epoch_s is None:
        return None
    if facts.workers and not facts.number("persistent", "persistent_workers"):
        return epoch_s
    copies = max(1, facts.workers)
    return copies * epoch_s if position.epoch <= copies else None


def _of_a_leak(facts: Evidence, slope: float) -> Iterator[Claim]:
    local = facts.ranks.on_machine_of(facts.entry)
    others = [each.trial for each in local[:_RANKS_READ] if each.trial is not facts.trial]
    read = [slope, *(trend_slope(trial, "memory") or 0 for trial in others)]
    of_all = max(slope, sum(read) / len(read) * len(local))
    left_s = facts.available_memory / of_all
    is_beside_the_loading = facts.workers and (slope_of(facts, "consumer_private", 0) or 0) > 0.5 * slope
    filling_s = None if is_beside_the_loading else _time_to_fill_a_cache(facts)
    if filling_s is not None and filling_s < _ROOM_FOR_A_CACHE * left_s:
        return  # A cache of every sample would fit. Only growth that goes on past that is a leak.
    if is_beside_the_loading or not facts.workers:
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
        outlook = Outlook.of(facts, "memory", left_s)
        yield Claim(where, evidence + outlook.caveat, advice, weight=-left_s, line=line, harm=outlook.harm)


CAUSE = Cause(
    "memory_growth", Harm.WILL_END_IT, rule, needs=(), chart=growth_chart("Memory", size, "memory", "allocated")
)
