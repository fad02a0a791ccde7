"""One rank has run out of batches while another has more, and waits for it."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    rank_bars,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.units import number

_LEAST_STUCK_S = 2


def rule(facts: Evidence) -> Iterator[Claim]:
    placed = [(each, each.trial.position) for each in facts.ranks.entries if each.trial.position]
    ended = [(place.calls, each.trial.rank) for each, place in placed if place.ended]
    if not (ended and facts.trains):
        return
    length, short = min(ended)
    for each, place in placed:
        # Ranks that take no notice of each other, or use Join, get to the end of their epochs.
        is_stuck = each.trial.is_over or (
            each.trial.stepping_since is not None and each.node.t - each.trial.stepping_since > _LEAST_STUCK_S
        )
        if is_stuck and not place.ended and max(place.calls, place.length or 0) > length:
            more = f"{place.length:,}" if (place.length or 0) > length else "more"
            evidence = (
                f"Rank {short}'s epoch ends after {length:,} batches, but rank {each.trial.rank}'s has {more}. "
                f"Rank {each.trial.rank} got no further than batch {place.calls:,}: "
                "ranks that step together wait there until a timeout."
            )
            advice = "Give every rank the same number of batches: cut each epoch to the shortest, or use DDP's Join."
            if facts.trial.traits.get("iterable"):
                line = facts.site("loads", "made")
            else:
                line = facts.site("made")
            yield Claim(f"rank {short}", evidence, advice, weight=1, line=line, explains=("stalled",))
            return


def chart(facts: Evidence, where: str) -> Chart | None:
    places = ((each.trial.rank, each.trial.position) for each in facts.ranks.entries)
    counts = {rank: float(max(place.calls, place.length or 0)) for rank, place in places if place}
    return rank_bars("Batches in this epoch", counts, number, where)


CAUSE = Cause("uneven_ranks", Harm.STOPS_IT, rule, needs=(Figure.PROBE,), chart=chart)
