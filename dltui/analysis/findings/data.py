"""Faults in what the model is given."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.analysis.findings.evidence import Evidence, Finding
from dltui.model.units import percent, plural
from dltui.session.reading import Entry

_BARELY_MIXED = 0.7
_LEAST_SAMPLES = 200
_LEAST_TURNS = 0.01
_LEAST_SHARED_POSITIONS = 12


def spoilt(e: Evidence, ranks: Sequence[Entry]) -> list[Finding]:
    found = []
    if facts := e.trial.hazards.get("duplicate_samples"):
        evidence = "Workers {} and {} give the same samples, so each comes once a worker.".format(*facts["workers"])
        found.append(
            Finding("duplicate_samples", "workers", evidence, "Shard the dataset in __iter__ by get_worker_info().")
        )
    elif facts := e.trial.hazards.get("repeated_randomness"):
        first, second = facts["workers"]
        who = f"Workers {first} and {second} draw" if first != second else "Every epoch's workers draw"
        evidence = f"{who} the same random numbers from {facts['generator']}."
        found.append(
            Finding(
                "repeated_randomness",
                str(facts["generator"]),
                evidence,
                "Seed it in each worker from get_worker_info().seed.",
            )
        )
    return [*found, *_same_on_every_rank(e, ranks), *_poor_shuffle(e)]


def _same_on_every_rank(e: Evidence, ranks: Sequence[Entry]) -> list[Finding]:
    other = next((each.trial for each in ranks[:2] if each.trial.rank != e.trial.rank), None)
    if other is None or not e.trial.loader.startswith("train") or not e.totals.sample_times.count:
        return []
    shared = set(e.trial.order_points) & set(other.order_points)
    positions = {position for position, _ in e.trial.order_points} & {position for position, _ in other.order_points}
    if len(shared) < max(_LEAST_SHARED_POSITIONS, len(positions) / 2):
        return []
    evidence = f"Ranks {e.trial.rank} and {other.rank} load the same indices in the same order."
    return [Finding("duplicate_samples", "sampler", evidence, "Give the loader a DistributedSampler.")]


def _poor_shuffle(e: Evidence) -> list[Finding]:
    """Data in plain order, as for validation, never turns back within a batch. A weak shuffle does."""
    by_index = e.totals.order.n > 0
    sums, steps = e.totals.order if by_index else e.totals.labels, e.count("order.steps")
    correlation, turns = sums.correlation(), min(e.count("order.ups"), e.count("order.downs"))
    if (
        correlation is None
        or sums.n < _LEAST_SAMPLES
        or abs(correlation) < _BARELY_MIXED
        or turns <= _LEAST_TURNS * steps
    ):
        return []
    evidence = (
        f"Samples are shuffled, but their {'indices' if by_index else 'labels'} still follow their arrival (r = "
        f"{correlation:.2f})."
    )
    return [Finding("poor_shuffle", "shuffle", evidence, "Enlarge the shuffle buffer, and shuffle the shards too.")]


def failing(e: Evidence) -> list[Finding]:
    if not e.trial.failures:
        return []
    totals, first = e.trial.totals(), e.trial.failures[0]
    count = max(totals.failures, len(e.trial.failures))
    places = "; ".join(str(each) for each in e.trial.failures[:3])
    evidence = f"{plural(count, 'load')} failed ({percent(count / (count + totals.samples))}): {places}."
    return [Finding("failing_samples", first.stage, evidence, "Mend or remove them.")]
