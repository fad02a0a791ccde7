"""The times at which a job lost time that it does not usually lose, each told once for all of its ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.analysis.run.moves import SYNCING
from dltui.analysis.run.regularity import is_regular
from dltui.analysis.run.trial_incidents import Incident, incidents_of_trial
from dltui.session.reading import Entry

_LEAST_SHARE = 0.02  # An incident loses at least this share of the run.
_LEAST_S = 2.5  # A smaller loss is no incident, however short the run.
_ALWAYS_S = 8  # A larger loss is one, however long the run.
_SAME_MOMENT_S = 2
_MOSTLY = 0.7
_VAGUENESS = {"slow_step": 1, "slowdown": 1, SYNCING: 2, "other_ranks": 3}
"""The higher, the more likely it is that a rank only waited for another. Other causes have 0."""


class _Witness(NamedTuple):
    """An incident as one trial saw it."""

    entry: Entry
    incident: Incident


class _Paused(NamedTuple):
    rank: int
    since: float
    until: float


def _regular_pauses(job: Job, offsets: dict[int, float]) -> set[_Paused]:
    found = set()
    for entry in job.entries:
        course, offset = entry.trial.course, offsets[id(entry.node)]
        for recurrence in course.recurrences.values():
            if recurrence.kind in ("pause", "ranks") and is_regular(recurrence, course):
                found |= {
                    _Paused(entry.trial.rank, each.since + offset, each.until + offset) for each in recurrence.hitches
                }
    return found


def _only_waited_for_a_rank(job: Job, entry: Entry, incident: Incident, pauses: set[_Paused]) -> bool:
    """A rank that was seen tells by itself whether what it did meanwhile was an incident."""
    if incident.cause == "other_ranks":
        return job.world(entry).is_whole
    if incident.cause not in ("slow_step", SYNCING):
        return False
    by_rank = defaultdict[int, float](float)
    for pause in pauses:
        by_rank[pause.rank] += max(0.0, min(pause.until, incident.end_s) - max(pause.since, incident.start_s))
    own_s = by_rank.pop(entry.trial.rank, 0)
    return max(by_rank.values(), default=0) - own_s >= _MOSTLY * incident.lost_s


def _simultaneous(witnesses: Iterable[_Witness]) -> list[list[_Witness]]:
    groups: list[list[_Witness]] = []
    until = 0.0
    for witness in sorted(witnesses, key=lambda each: each.incident.start_s):
        if not groups or witness.incident.start_s > until + _SAME_MOMENT_S:
            groups.append([])
        groups[-1].append(witness)
        until = max(until, witness.incident.end_s)
    return groups


def _most_telling(group: Sequence[_Witness]) -> _Witness:
    """Of those that saw much of the loss, the one that was nearest to its cause."""
    largest_s = max(each.incident.lost_s for each in group)
    return max(
        (each for each in group if each.incident.lost_s >= largest_s / 2),
        key=lambda each: (
            -_VAGUENESS.get(each.incident.cause, 0),
            each.entry.trial.kind == "dataloader",
            each.incident.lost_s,
        ),
    )


def _as_one(group: Sequence[_Witness], *, has_ranks: bool) -> Incident:
    """Ranks, and loaders within each other, each tell of the same loss."""
    lost_s_by_trial = defaultdict[int, float](float)
    for entry, incident in group:
        lost_s_by_trial[entry.number] += incident.lost_s
    teller, chosen = _most_telling(group)
    ranks = {entry.trial.rank for entry, each in group if (each.cause, each.line) == (chosen.cause, chosen.line)}
    is_of_one_rank = has_ranks and len(ranks) == 1 and chosen.cause not in (SYNCING, "slowdown")
    return replace(
        chosen,
        cause="slow_step" if chosen.cause == SYNCING else chosen.cause,
        start_s=min(each.incident.start_s for each in group),
        end_s=max(each.incident.end_s for each in group),
        lost_s=max(lost_s_by_trial.values()),
        rank=teller.trial.rank if is_of_one_rank else None,
        is_over=all(each.incident.is_over for each in group),
    )


def within(incidents: Iterable[Incident], since: float, until: float) -> list[Incident]:
    """Those of a part of a session. One that reaches beyond it has only a share of its loss."""
    found = []
    for each in incidents:
        start, end = max(each.start_s, since), min(each.end_s, until)
        if start < end:
            lost_s = each.lost_s * (end - start) / (each.end_s - each.start_s)
            found.append(replace(each, start_s=start, end_s=end, lost_s=lost_s))
    return sorted(found, key=lambda each: -each.lost_s)


def incidents_of(job: Job, offsets: dict[int, float]) -> list[Incident]:
    """The costliest first. `offsets` has the start of each machine's clock, by the `id` of its node."""
    node = job.entries[0].node
    least_s = min(_ALWAYS_S, max(_LEAST_S, _LEAST_SHARE * node.t))
    witnesses = []
    for entry in job.entries:
        offset = offsets[id(entry.node)]
        for each in incidents_of_trial(job, entry):
            if each.lost_s >= least_s / 2:  # Smaller ones at the same moment may add up to an incident.
                shifted = replace(each, start_s=each.start_s + offset, end_s=each.end_s + offset)
                witnesses.append(_Witness(entry, shifted))
    if not witnesses:
        return []
    pauses = _regular_pauses(job, offsets)
    witnesses = [each for each in witnesses if not _only_waited_for_a_rank(job, each.entry, each.incident, pauses)]
    has_ranks = len({each.trial.rank for each in job.entries}) > 1
    incidents = (_as_one(group, has_ranks=has_ranks) for group in _simultaneous(witnesses))
    return sorted((each for each in incidents if each.lost_s >= least_s), key=lambda each: -each.lost_s)
