"""The times at which a job lost time that it does not usually lose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.analysis.measures import fraction
from dltui.analysis.run.moves import grown_place, move_between
from dltui.analysis.run.phases import phases_of
from dltui.analysis.run.regularity import TRAIN_GAP_S, is_even, is_regular
from dltui.model import units
from dltui.session.course import Hitch, Phase, Recurrence, commonest_stacks
from dltui.session.pace import is_a_change
from dltui.session.reading import Entry
from dltui.session.state import Trial

# An incident loses at least this share of the run, but within these bounds.
_LEAST_SHARE, _LEAST_S, _ALWAYS_S = 0.02, 2.5, 8
_OUTLIER = 2
_BATCHES_LATE = 2.5
_REGULAR_SLOWINGS = 6
_SAME_MOMENT_S = 2
_MOSTLY = 0.7
_TELLING = ("slow_step", "slowdown", "other_ranks")
"""These may only be the wait for another rank, so any other cause at the same time has the say."""


@dataclass(frozen=True)
class Incident:
    start_s: float
    end_s: float
    lost_s: float
    cause: str
    what: str
    line: str | None = None
    code: str | None = None
    path: str | None = None
    rank: int | None = None
    """If the cause was on one rank of several."""
    is_over: bool = True


class _Paused(NamedTuple):
    rank: int
    since: float
    until: float


def _middle(phases: Sequence[Phase]) -> Phase:
    """The one of median cost, by their time."""
    left_s = sum(each.pace.seconds for each in phases) / 2
    for phase in sorted(phases, key=lambda each: each.pace.cost_s):
        if (left_s := left_s - phase.pace.seconds) <= 0:
            break
    return phase


def _lost_s(phase: Phase, usual: Phase) -> float:
    """Larger batches rightly take longer, so their samples and tokens must have come more slowly too."""
    pace, its = phase.pace, usual.pace
    growth = fraction(pace.samples / pace.calls, its.samples / its.calls) or 1
    tokens = fraction(phase.sketch.tokens_per_sample or 0, usual.sketch.tokens_per_sample or 0)
    return pace.busy_s - its.cost_s * pace.calls * max(1, growth, growth * tokens)


def _is_slower(phase: Phase, usual: Phase) -> bool:
    lost_s = _lost_s(phase, usual)
    is_sure = lost_s > 0 and phase.pace.is_surely_slower_than(usual.pace)
    return is_sure and is_a_change(lost_s, phase.pace.seconds - lost_s)


def _against_the_usual(phases: Sequence[Phase], ahead: float) -> Iterator[tuple[Phase, Phase | None]]:
    """Each phase, with the usual one if it is slower than that. Before the job has reached its pace, none is.

    `ahead` is how many batches may lie ready. A phase of hardly more than those shows no pace that could last.
    """
    normal: list[Phase] = []
    of_all = _middle(phases)
    for phase in phases:
        settled = [each for each in normal if each.pace.calls > 3 * ahead and not _is_slower(each, of_all)]
        if settled and _is_slower(phase, usual := _middle(settled)):
            yield phase, usual
        else:
            normal.append(phase)
            yield phase, None


def _slow_phases(trial: Trial) -> list[Incident]:
    if not trial.course.phases:
        return []
    phases, found = phases_of(trial), []
    by_workers = (trial.knobs.get("workers") or 0) * (trial.knobs.get("prefetch") or 2)
    ahead = max([by_workers, *(queue.capacity for queue in trial.levels.values())]) if trial.is_probed else 0
    for is_slow, group in groupby(_against_the_usual(phases, ahead), lambda pair: pair[1] is not None):
        slow = [(_lost_s(phase, usual), usual, phase) for phase, usual in group if usual]
        if is_slow:
            _, usual, worst = max(slow, key=lambda each: each[0])
            first, last, move = slow[0][2], slow[-1][2], move_between(usual, worst, trial.is_probed)
            lost_s, is_over = sum(each[0] for each in slow), last is not phases[-1] or trial.is_over
            found.append(Incident(first.pace.since, last.pace.until, lost_s, *move, is_over=is_over))
    slowings = trial.course.slowings
    if found and slowings.marks >= _REGULAR_SLOWINGS and is_even(slowings):
        usual_s = median(each.lost_s for each in found)
        return [each for each in found if each.lost_s > _OUTLIER * usual_s]
    return found


def _trains(hitches: Sequence[Hitch]) -> Iterator[list[Hitch]]:
    """Those that follow closely on each other."""
    train: list[Hitch] = []
    for hitch in hitches:
        if train and hitch.since - train[-1].until > TRAIN_GAP_S:
            yield train
            train = []
        train.append(hitch)
    if train:
        yield train


def _of_hitches(trial: Trial, name: str, kind: str, train: Sequence[Hitch], usual_s: float) -> Incident:
    worst = max(train, key=lambda each: each.lost_s)
    line, length = worst.line, units.seconds(worst.lost_s)
    if len(train) > 1:
        length = f"up to {length}, {len(train)} times"
    if usual_s:
        length += f", in place of {units.seconds(usual_s)}"
    if kind in ("wait", "step"):
        factor = 1 + worst.lost_s / TRAIN_GAP_S
        line, place = grown_place(commonest_stacks(trial.totals().stacks), worst.stacks, kind == "step", factor)
        cause, what = "slow_step", f"steps were held up{place} for {length}"
        if kind == "wait":
            cause, what = "stalled", f"loading was held up{place} for {length}"
    elif kind == "ranks":
        cause, what = "other_ranks", f"the wait for other ranks took {length}"
    elif kind == "epoch start":
        cause, what = "epoch_restart", f"an epoch's start took {length}"
    else:
        cause, what = "pause", f"a pause in {name} took {length}"
    lost_s = sum(each.lost_s - usual_s for each in train)
    return Incident(train[0].since, train[-1].until, lost_s, cause, what, line)


def _hitches(trial: Trial, name: str, recurrence: Recurrence) -> Iterator[Incident]:
    hitches, usual_s = recurrence.hitches, 0.0
    if is_regular(recurrence, trial.course):
        usual_s = recurrence.lengths.quantiles(0.5)[0] / 1e9
        # The first is a part of the warm-up, as when workers first start or a model is compiled for evaluating.
        later = [each for each in hitches if each.since > recurrence.in_time.first]
        hitches = [each for each in later if each.lost_s > _OUTLIER * usual_s]
    trains = list(_trains(hitches))
    for train in trains:
        incident = _of_hitches(trial, name, recurrence.kind, train, usual_s)
        if len(train) == len(recurrence.hitches):  # It may have had more hitches than are kept.
            incident = replace(incident, lost_s=recurrence.lengths.total / 1e9)
        yield incident


def _unfinished(entry: Entry) -> Iterator[Incident]:
    """A stall is noted once the pace is back, which it may not be yet, or ever."""
    trial, pace = entry.trial, entry.trial.course.pace
    stacks, is_over = commonest_stacks(trial.stacks_since_split), trial.is_over or entry.node.closed
    if stall := pace.stall_so_far():
        kind = "wait" if stall.is_a_wait else "step"
        known = trial.course.recurrences.get(kind)
        if not (known and is_regular(known, trial.course)):
            incident = _of_hitches(trial, kind, kind, [Hitch(*stall[:3], step=0, stacks=stacks)], 0)
            yield replace(incident, is_over=is_over or stall.until < pace.held[-1].until)
    if trial.waiting_since is not None and pace.usual.calls:
        lost_s = trial.last_seen_stuck - trial.waiting_since
        if lost_s > _OUTLIER * trial.totals().latency.high / 1e9:
            hitch = Hitch(trial.waiting_since, trial.last_seen_stuck, lost_s, step=0, stacks=stacks)
            yield replace(_of_hitches(trial, "wait", "wait", [hitch], 0), is_over=is_over)


def _of_trial(job: Job, entry: Entry) -> list[Incident]:
    trial = entry.trial
    found = _slow_phases(trial)
    if trial.is_probed:
        found += _unfinished(entry)
    for name, recurrence in trial.course.recurrences.items():
        # A thread that feeds the training only waits while that pauses.
        if recurrence.kind == "wait" or not job.feeding(entry):
            found += _hitches(trial, name, recurrence)
    if found and (batches := trial.totals().batch_times).count:
        # Any batch may come late by about the time that it takes to make.
        least_s = _BATCHES_LATE * batches.quantiles(0.5)[0] / 1e9
        found = [each for each in found if each.cause != "stalled" or each.lost_s > least_s]
    return [
        replace(each, code=trial.code.get(each.line or ""), path=trial.paths.get(each.line or "")) for each in found
    ]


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
    if incident.cause != "slow_step":
        return False
    by_rank = defaultdict[int, float](float)
    for pause in pauses:
        by_rank[pause.rank] += max(0.0, min(pause.until, incident.end_s) - max(pause.since, incident.start_s))
    own_s = by_rank.pop(entry.trial.rank, 0)
    return max(by_rank.values(), default=0) - own_s >= _MOSTLY * incident.lost_s


def _as_one(group: Sequence[tuple[Entry, Incident]], has_ranks: bool) -> Incident:
    """Ranks, and loaders within each other, each tell of the same loss."""
    by_trial = defaultdict[int, float](float)
    for entry, incident in group:
        by_trial[entry.number] += incident.lost_s
    lost_s = max(by_trial.values())
    largest = max(incident.lost_s for _, incident in group)

    def say(pair: tuple[Entry, Incident]) -> tuple[bool, bool, bool, bool, float]:
        entry, each = pair
        is_a_dataloaders = entry.trial.kind == "dataloader"
        return (
            each.lost_s >= largest / 2,
            each.cause not in _TELLING,
            each.cause != "other_ranks",
            is_a_dataloaders,
            each.lost_s,
        )

    entry, chosen = max(group, key=say)
    ranks = {its.trial.rank for its, each in group if (each.cause, each.line) == (chosen.cause, chosen.line)}
    return replace(
        chosen,
        start_s=min(each.start_s for _, each in group),
        end_s=max(each.end_s for _, each in group),
        lost_s=lost_s,
        rank=entry.trial.rank if has_ranks and len(ranks) == 1 else None,
        is_over=all(each.is_over for _, each in group),
    )


def _within(incident: Incident, since: float) -> Incident:
    """For a part of a session that begins in it."""
    if incident.start_s >= since:
        return incident
    share = fraction(max(0.0, incident.end_s - since), incident.end_s - incident.start_s)
    return replace(incident, start_s=since, lost_s=incident.lost_s * share)


def incidents_of(job: Job, offsets: dict[int, float]) -> list[Incident]:
    """The costliest first. `offsets` has the start of each machine's clock, by the `id` of its node."""
    node = job.entries[0].node
    least_s = min(_ALWAYS_S, max(_LEAST_S, _LEAST_SHARE * node.t))
    found = []
    for entry in job.entries:
        offset = offsets[id(entry.node)]
        for each in _of_trial(job, entry):
            if each.lost_s >= least_s / 2:
                found.append((entry, replace(each, start_s=each.start_s + offset, end_s=each.end_s + offset)))
    pauses = _regular_pauses(job, offsets) if found else set()
    groups: list[list[tuple[Entry, Incident]]] = []
    until = 0.0
    for entry, incident in sorted(found, key=lambda pair: pair[1].start_s):
        if not _only_waited_for_a_rank(job, entry, incident, pauses):
            if not groups or incident.start_s > until + _SAME_MOMENT_S:
                groups.append([])
            groups[-1].append((entry, incident))
            until = max(until, incident.end_s)
    has_ranks = len({each.trial.rank for each in job.entries}) > 1
    incidents = (_within(_as_one(group, has_ranks), node.since) for group in groups)
    return sorted((each for each in incidents if each.lost_s >= least_s), key=lambda each: -each.lost_s)
