"""Naming what holds a loader back, from measurements alone. docs/reading.md explains each cause."""

from __future__ import annotations

from dltui.analysis.findings import bottlenecks, data, growth, stalls
from dltui.analysis.findings.evidence import Evidence, Finding
from dltui.model.units import percent, plural, seconds
from dltui.session.reading import Entry

__all__ = ["Finding", "findings_of", "undecided"]


def findings_of(entry: Entry, ranks: dict[str, list[Entry]] | None = None) -> list[Finding]:
    """By cost: what stops or spoils the training, then what will end it, then what slows it.

    `ranks` is `fellows()` of the whole session.
    """
    evidence = Evidence(entry)
    others = (ranks or {}).get(entry.trial.loader, ())
    stalled = stalls.stalled(evidence)
    harms = [*stalled, *data.spoilt(evidence, others), *growth.growing(evidence), *data.failing(evidence)]
    if stalled or not evidence.is_enough:
        return harms
    slow_rank = stalls.slow_rank(evidence, others)
    slow = bottlenecks.slowing(evidence)
    return [*harms, *slow_rank, *(each for each in slow if not (slow_rank and each.cause == "healthy"))]


def undecided(entry: Entry) -> str:
    """What to say where there is no finding."""
    evidence = Evidence(entry)
    if not evidence.is_enough:
        return (
            f"Too little evidence for a verdict: {plural(evidence.totals.calls, 'call')} in "
            f"{seconds(evidence.totals.seconds)}."
        )
    return (
        f"The consumer waits {percent(evidence.wait)} of the time, but there is too little evidence for any one cause."
    )
