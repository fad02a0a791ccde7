"""The incidents that one loader of one rank shows: its slow phases, and its hitches that are no habit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.analysis.measures import fraction
from dltui.analysis.run.moves import grown_place, move_between
from dltui.analysis.run.phases import phases_of
from dltui.analysis.run.regularity import CLUSTER_GAP_S, are_a_habit, is_even, is_regular
from dltui.model import units
from dltui.model.loader_names import TRAINING
from dltui.session.course import Hitch, HitchKind, Phase, Recurrence, Spacing, commonest_stacks
from dltui.session.pace import Stretch, is_a_change
from dltui.session.reading import Entry
from dltui.session.state import Trial

_OUTLIER = 2  # What comes regularly is an incident only if it loses this many times as much as usual.
_BATCHES_LATE = 2.5  # A stall lasts longer than it takes to make this many batches.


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
    loader: str = TRAINING
    """The name of the one in whose calls or steps it was seen."""


class _SlowPhase(NamedTuple):
    phase: Phase
    usual: Phase
    lost_s: float


def _middle(phases: Sequence[Phase]) -> Phase:
    """The phase of median cost, with each weighed by its length."""
    left_s = sum(each.pace.seconds for each in phases) / 2
    for phase in sorted(phases, key=lambda each: each.pace.cost_s):
        if (left_s := left_s - phase.pace.seconds) <= 0:
            break
    return phase


def _lost_s(phase: Phase, usual: Phase) -> float:
    """Larger batches rightly take longer, so their samples and tokens must have come more slowly too."""
    pace, usual_pace = phase.pace, usual.pace
    batch_growth = fraction(pace.samples / pace.calls, usual_pace.samples / usual_pace.calls) or 1
    sample_growth = fraction(phase.sketch.tokens_per_sample or 0, usual.sketch.tokens_per_sample or 0)
    return pace.busy_s - usual_pace.cost_s * pace.calls * max(1, batch_growth, batch_growth * sample_growth)


def _is_slower(phase: Phase, usual: Phase) -> bool:
    lost_s = _lost_s(phase, usual)
    is_sure = lost_s > 0 and phase.pace.is_surely_slower_than(usual.pace)
    return is_sure and is_a_change(lost_s, phase.pace.seconds - lost_s)


def _batches_ahead(trial: Trial) -> float:
    """How many batches may lie ready."""
    if not trial.is_probed:
        return 0
    by_workers = (trial.knobs.get("workers") or 0) * (trial.knobs.get("prefetch") or 2)
    return max([by_workers, *(queue.capacity for queue in trial.levels.values())])


def _slow_spells(phases: Sequence[Phase], batches_ahead: float) -> Iterator[list[_SlowPhase]]:
    """Successive phases that are slower than the usual one. Before the job has reached its pace, none is."""
    normal: list[Phase] = []
    spell: list[_SlowPhase] = []
    of_all = _middle(phases)
    for phase in phases:
        # A phase of hardly more batches than may lie ready shows no pace that could last.
        settled = [each for each in normal if each.pace.calls > 3 * batches_ahead and not _is_slower(each, of_all)]
        if settled and _is_slower(phase, usual := _middle(settled)):
            spell.append(_SlowPhase(phase, usual, _lost_s(phase, usual)))
            continue
        normal.append(phase)
        if spell:
            yield spell
            spell = []
    if spell:
        yield spell


def _slower_still(trial: Trial, present: _SlowPhase) -> _SlowPhase:
    """The held readings of a job that creeps slower. A stall among them is counted by itself."""
    phase = replace(present.phase, pace=Stretch.of(trial.course.pace.held))
    stall = trial.course.pace.stall_so_far()
    return _SlowPhase(phase, present.usual, _lost_s(phase, present.usual) - (stall.lost_s if stall else 0))


def _of_slow_phases(trial: Trial) -> list[Incident]:
    if not trial.course.phases:
        return []
    phases = phases_of(trial)
    found = []
    for spell in _slow_spells(phases, _batches_ahead(trial)):
        is_over = spell[-1].phase is not phases[-1] or trial.is_over
        if spell[-1].phase is phases[-1] and trial.course.pace.direction > 0 and trial.course.pace.held:
            spell.append(_slower_still(trial, spell[-1]))
        first, last = spell[0].phase, spell[-1].phase
        worst = max(spell, key=lambda each: each.lost_s)
        move = move_between(worst.usual, worst.phase, is_probed=trial.is_probed)
        lost_s = sum(each.lost_s for each in spell)
        found.append(
            Incident(first.pace.since, last.pace.until, lost_s, move.cause, move.what, move.line, is_over=is_over)
        )
    slowings = trial.course.slowings
    if found and are_a_habit(slowings):
        usual_s = median(each.lost_s for each in found)
        return [each for each in found if each.lost_s > _OUTLIER * usual_s]
    return found


def _clusters(hitches: Sequence[Hitch]) -> Iterator[list[Hitch]]:
    """The groups of hitches that follow closely on each other."""
    cluster: list[Hitch] = []
    for hitch in hitches:
        if cluster and hitch.since - cluster[-1].until > CLUSTER_GAP_S:
            yield cluster
            cluster = []
        cluster.append(hitch)
    if cluster:
        yield cluster


def _of_cluster(trial: Trial, name: str, kind: HitchKind, cluster: Sequence[Hitch], usual_s: float = 0) -> Incident:
    worst = max(cluster, key=lambda each: each.lost_s)
    line, length = worst.line, units.seconds(worst.lost_s)
    if len(cluster) > 1:
        length = f"up to {length}, {len(cluster)} times"
    if usual_s:
        length += f", in place of {units.seconds(usual_s)}"
    if kind in ("wait", "step"):
        factor = 1 + worst.lost_s / CLUSTER_GAP_S
        usual_stacks = commonest_stacks(trial.totals().stacks)
        place = grown_place(usual_stacks, worst.stacks, factor, in_step=kind == "step")
        line = place.line
        if kind == "step":
            cause, what = place.cause_of_steps, f"steps were held up{place.words} for {length}"
        else:
            cause, what = "stalled", f"loading was held up{place.words} for {length}"
    elif kind == "ranks":
        cause, what = "other_ranks", f"the wait for other ranks took {length}"
    elif kind == "epoch start":
        cause, what = "epoch_restart", f"an epoch's start took {length}"
    else:
        cause, what = "pause", f"a pause in {name} took {length}"
    lost_s = sum(each.lost_s - usual_s for each in cluster)
    return Incident(cluster[0].since, cluster[-1].until, lost_s, cause, what, line)


def _outliers(recurrence: Recurrence, usual_s: float) -> list[Hitch]:
    # The first is a part of the warm-up, as when workers first start or a model is compiled for evaluating.
    later = [each for each in recurrence.hitches if each.since > recurrence.in_time.first]
    outliers = [each for each in later if each.lost_s > _OUTLIER * usual_s]
    spacing = Spacing()
    for each in outliers:
        spacing.add(each.step)
    if is_even(spacing) and spacing.mean > 1.5 * recurrence.in_steps.mean:  # Every so-manieth is a larger one.
        return []
    return outliers


def _of_recurrence(trial: Trial, name: str, recurrence: Recurrence) -> Iterator[Incident]:
    hitches, usual_s = recurrence.hitches, 0.0
    if is_regular(recurrence, trial.course):
        usual_s = recurrence.lengths.quantiles(0.25)[0] / 1e9  # A median would grow with pauses that keep growing.
        hitches = _outliers(recurrence, usual_s)
    for cluster in _clusters(hitches):
        incident = _of_cluster(trial, name, recurrence.kind, cluster, usual_s)
        if not usual_s and len(cluster) == len(hitches):  # It may have had more hitches than are kept.
            incident = replace(incident, lost_s=recurrence.lengths.total / 1e9)
        yield incident


def _unfinished(entry: Entry) -> Iterator[Incident]:
    """A stall is noted once the pace is back, which it may not be yet, or ever."""
    trial, pace = entry.trial, entry.trial.course.pace
    stacks = commonest_stacks(trial.stacks_since_split)
    is_over = trial.is_over or entry.node.closed
    if stall := pace.stall_so_far():
        kind: HitchKind = "wait" if stall.is_a_wait else "step"
        known = trial.course.recurrences.get(f"<{kind}>")
        if not (known and is_regular(known, trial.course)):
            hitch = Hitch(stall.since, stall.until, stall.lost_s, step=0, stacks=stacks)
            incident = _of_cluster(trial, kind, kind, [hitch])
            yield replace(incident, is_over=is_over or stall.until < pace.held[-1].until)
    if trial.waiting_since is not None and pace.usual.calls:
        lost_s = trial.last_seen_stuck - trial.waiting_since
        if lost_s > _OUTLIER * trial.totals().latency.high / 1e9:
            hitch = Hitch(trial.waiting_since, trial.last_seen_stuck, lost_s, step=0, stacks=stacks)
            yield replace(_of_cluster(trial, "wait", "wait", [hitch]), is_over=is_over)


def _with_its_place(incident: Incident, trial: Trial) -> Incident:
    line = incident.line or ""
    return replace(incident, loader=trial.loader, code=trial.code.get(line), path=trial.paths.get(line))


def incidents_of_trial(job: Job, entry: Entry) -> list[Incident]:
    """Their times are by the clock of the trial's own machine."""
    trial = entry.trial
    found = _of_slow_phases(trial)
    if trial.is_probed:
        found += _unfinished(entry)
    for name, recurrence in trial.course.recurrences.items():
        # A thread that feeds the training only waits while that pauses.
        if recurrence.kind == "wait" or not job.feeding(entry):
            found += _of_recurrence(trial, name, recurrence)
    if found and (batches := trial.totals().batch_times).count:
        # Any batch may come late by about the time that it takes to make.
        least_s = _BATCHES_LATE * batches.quantiles(0.5)[0] / 1e9
        found = [each for each in found if each.cause != "stalled" or each.lost_s > least_s]
    return [_with_its_place(each, trial) for each in found]
