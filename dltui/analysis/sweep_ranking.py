"""Ordering a sweep's settings by throughput, with ties called ties."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dltui.analysis.intervals import Estimate, ratio, throughput
from dltui.session.reading import Entry


@dataclass
class Case:
    """The repeats of one set of settings."""

    entries: list[Entry]
    estimate: Estimate | None = None
    place: int | None = None
    tied: bool = False

    @property
    def knobs(self) -> dict[str, Any]:
        return self.entries[0].trial.knobs

    @property
    def measured(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.trial.status != "failed" and entry.trial.rate]


def cases_of(entries: Iterable[Entry]) -> list[Case]:
    grouped: dict[str, Case] = {}
    for entry in entries:
        key = repr((entry.trial.portable, entry.trial.loader_key, sorted(entry.trial.knobs.items())))
        grouped.setdefault(key, Case([])).entries.append(entry)
    for case in grouped.values():
        case.estimate = throughput(*(entry.trial for entry in case.measured))
    return list(grouped.values())


def ranked(entries: Iterable[Entry]) -> list[Case]:
    """Fastest first. A case that cannot be told from the head of its group shares that one's place."""
    cases = sorted(cases_of(entries), key=lambda case: -case.estimate.value if case.estimate else 0)
    head: Case | None = None
    for place, case in enumerate(cases, 1):
        if case.estimate is None:
            break
        if head and head.estimate and ratio(head.estimate, case.estimate).verdict == "unclear":
            case.place, case.tied, head.tied = head.place, True, True
        else:
            case.place, head = place, case
    return cases


def varying_knobs(settings: Iterable[Mapping[str, Any]]) -> list[str]:
    seen: dict[str, set[str]] = {}
    for knobs in settings:
        for name, value in knobs.items():
            seen.setdefault(name, set()).add(repr(value))
    return [name for name, values in seen.items() if len(values) > 1]
