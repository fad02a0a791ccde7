"""The first line of a result: the source, and what of it was read, decoded and passed over."""

from __future__ import annotations

from collections.abc import Iterable

from dltui.session.reading import Entry


def subjects(entries: Iterable[Entry], only_told: bool = False) -> list[str]:
    """One line for each different reading. A trial that failed before it read anything has one only if all did."""
    trials = [entry.trial for entry in entries if entry.trial.reading.is_told or not only_told]
    built = {trial.source for trial in trials if trial.reading.clauses()}
    lines = (
        " · ".join(filter(None, [trial.source, trial.kind, str(trial.reading)]))
        for trial in trials
        if trial.reading.clauses() or trial.source not in built
    )
    return list(dict.fromkeys(lines))
