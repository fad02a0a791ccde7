"""Samples are shuffled, but only a little."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    Curve,
)
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.loader_names import LoaderName
from dltui.model.units import number

_BARELY_MIXED = 0.7
_LEAST_SAMPLES = 200
_LEAST_TURNS = 0.01


def rule(facts: Evidence) -> Iterator[Claim]:
    totals, traits = facts.totals, facts.trial.traits
    if LoaderName.parse(facts.trial.loader).evaluates:  # Their order teaches nothing.
        return
    if traits.get("sequential") and not totals.order.n:  # Nothing shuffles it, however its labels go up and down.
        return
    if totals.order.n:
        what, sums = "indices", totals.order
    else:
        what, sums = "labels", totals.labels
    correlation = sums.correlation()
    # Unshuffled data, as for validation, only goes up within a batch. Shuffled data goes both up and down.
    turns = min(totals.count("order.ups"), totals.count("order.downs"))
    is_shuffled = turns > _LEAST_TURNS * totals.count("order.steps")
    if is_shuffled and correlation is not None and sums.n >= _LEAST_SAMPLES and abs(correlation) >= _BARELY_MIXED:
        evidence = f"Samples are shuffled, but their {what} still follow their arrival (r = {correlation:.2f})."
        if traits.get("iterable", True):
            advice, line = (
                "Shuffle over more of the data: a larger buffer, and the shards too.",
                facts.site("loads", "made"),
            )
        else:
            advice, line = "Draw from the whole dataset, unless this order is meant.", facts.site("samples", "made")
        yield Claim("shuffle", evidence, advice, line=line)


def chart(facts: Evidence, where: str) -> Chart | None:
    if not facts.trial.order_points:
        return None
    return Curve("Each sample's index, in order of arrival", tuple(facts.trial.order_points), number)


CAUSE = Cause("poor_shuffle", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,), chart=chart, confirm=Confirm.NEXT_RUN)
