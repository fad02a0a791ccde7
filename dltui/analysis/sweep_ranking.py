"""Ordering a sweep's settings by throughput, with ties called ties."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dltui.analysis.intervals import Estimate, in_tokens, ratio, throughput
from dltui.analysis.measures import lacks_records
from dltui.session.reading import Entry

SOURCE = "dataset"
"""The name under which the source stands among the settings, as it does in `dltui set`."""


def settings_of(entry: Entry) -> dict[str, Any]:
    return {SOURCE: entry.trial.source, **entry.trial.knobs}


@dataclass
class Case:
    """The repeats of one set of settings."""

    entries: list[Entry]
    estimate: Estimate | None = None
    """In samples a second."""
    ranked_rate: Estimate | None = None
    """What it is ranked by: tokens a second, if every case has tokens."""
    place: int | None = None
    tied: bool = False

    @property
    def knobs(self) -> dict[str, Any]:
        return self.entries[0].trial.knobs

    @property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.entries[0])

    @property
    def measured(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.trial.status != "failed" and entry.trial.rate]


def cases_of(entries: Iterable[Entry]) -> list[Case]:
    grouped: dict[str, Case] = {}
    for entry in entries:
        key = repr((entry.trial.portable, entry.trial.loader_key, sorted(entry.trial.knobs.items())))
        grouped.setdefault(key, Case([])).entries.append(entry)
    by_tokens = in_tokens(entry.trial for case in grouped.values() for entry in case.measured)
    for case in grouped.values():
        trials = [entry.trial for entry in case.measured]
        case.ranked_rate = throughput(*trials, by_tokens=by_tokens)
        case.estimate = throughput(*trials)
    return list(grouped.values())


def mixes_orders(cases: Iterable[Case]) -> bool:
    """Whether shuffled streams stand beside reads in order, which are an easier task."""
    settings = [case.knobs for case in cases]
    streams = any(knobs.get("mode") == "streaming" and knobs.get("buffer_size") != 1 for knobs in settings)
    in_order = any(knobs.get("mode") == "indexed" and knobs.get("shuffle") is False for knobs in settings)
    return streams and in_order


def ranked(entries: Iterable[Entry]) -> list[Case]:
    """Fastest first. A case that cannot be told from the head of its group shares that one's place."""
    cases = sorted(cases_of(entries), key=lambda case: -case.ranked_rate.value if case.ranked_rate else 0)
    if mixes_orders(cases) or any(lacks_records(entry) for case in cases for entry in case.entries):
        return cases
    head: Case | None = None
    for place, case in enumerate(cases, 1):
        if case.ranked_rate is None:
            break
        if head and head.ranked_rate and ratio(head.ranked_rate, case.ranked_rate).verdict == "unclear":
            case.place = head.place
            case.tied = head.tied = True
        else:
            case.place = place
            head = case
    return cases


def varying_knobs(settings: Iterable[Mapping[str, Any]]) -> list[str]:
    seen: dict[str, set[str]] = {}
    for knobs in settings:
        for name, value in knobs.items():
            seen.setdefault(name, set()).add(repr(value))
    return [name for name, values in seen.items() if len(values) > 1]
