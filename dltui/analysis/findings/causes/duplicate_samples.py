"""Workers give the same samples, or ranks do."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.session.state import EpochOpening, Trial

_RANKS_COMPARED = 16


def rule(facts: Evidence) -> Iterator[Claim]:
    trial = facts.trial
    if hazard := trial.sample_faults.get("duplicate_samples"):
        evidence = "Workers {} and {} give the same samples, so each comes once a worker.".format(*hazard["workers"])
        advice = "Shard the dataset in __iter__ by get_worker_info()."
        yield Claim("workers", evidence, advice, weight=3, line=facts.site("loads", "made"))
    # Ranks that split a model between them are meant to load alike, but then not all ranks do.
    others = [each.trial for each in facts.ranks.entries[:_RANKS_COMPARED] if each.trial.rank != trial.rank]
    if others and facts.trains and all(_load_alike(trial, other) for other in others):
        who = f"Ranks {trial.rank} and {others[0].rank}" if len(others) == 1 else "All ranks"
        if trial.traits.get("iterable"):
            advice = "Shard the dataset by rank, as well as by worker."
        else:
            advice = "Give the loader a DistributedSampler."
        advice += " Only ranks that split one model between them are meant to load alike."
        yield Claim(
            "sampler", f"{who} load the same samples in the same order.", advice, weight=1, line=facts.site("made")
        )


def _load_alike(one: Trial, other: Trial) -> bool:
    """The same indices are no proof, as each rank may hold data of its own."""
    pairs = [(a, b) for a in one.openings for b in other.openings if a.epoch == b.epoch]
    return bool(pairs) and all(_begin_alike(a, b) for a, b in pairs)


def _begin_alike(one: EpochOpening, other: EpochOpening) -> bool:
    if one.order != other.order:
        return False
    if one.paths and other.paths:
        return one.paths == other.paths
    return one.contents is not None and one.contents == other.contents


CAUSE = Cause("duplicate_samples", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,))
