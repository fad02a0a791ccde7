"""Naming what holds a loader back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dltui.model.units import percent
from dltui.session.reading import Entry


@dataclass(frozen=True)
class Finding:
    cause: str
    where: str
    evidence: str
    advice: str
    gain: float | None = None


def findings_of(entry: Entry, everyone: Sequence[Entry] = ()) -> list[Finding]:
    trial, totals = entry.trial, entry.trial.totals()
    found = []
    if trial.failures:
        found.append(Finding("failing_samples", trial.failures[0].stage, f"{trial.failures[0]}.", "Mend or remove it."))
    if totals.calls >= 10 and (totals.wait_share or 0) < 0.05:
        evidence = f"The consumer waits {percent(totals.wait_share)} of the time."
        found.append(Finding("healthy", "consumer", evidence, "The loader is not the problem."))
    return found


def undecided(entry: Entry) -> str:
    """What to say where there is no finding."""
    return "Too little evidence to name a cause."
