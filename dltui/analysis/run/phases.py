"""A trial's phases, and views of it that have only the figures of one phase, or of all."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dltui.analysis.job import Job
from dltui.session.course import Course, Phase, Sketch
from dltui.session.pace import Pace, Stretch
from dltui.session.reading import Entry
from dltui.session.state import Trial
from dltui.session.totals import Totals


@dataclass(frozen=True)
class JobPhase:
    """A phase of the training loader."""

    start_s: float
    end_s: float
    wait_share: float | None
    is_incident: bool
    pace: Stretch


def _with_sampled_wait(phase: Phase) -> Phase:
    return replace(phase, pace=replace(phase.pace, wait_s=phase.pace.seconds * (phase.sketch.wait_share or 0)))


def phases_of(trial: Trial) -> list[Phase]:
    """All of its phases, including the one that goes on."""
    course = trial.course
    phases = list(course.phases)
    if course.pace.usual.readings:
        phases.append(Phase(course.pace.usual, Sketch.of(trial.of_phase()), trial.of_phase()))
    if trial.is_probed:
        return phases
    return list(map(_with_sampled_wait, phases))


def _with_only(trial: Trial, totals: Totals) -> Trial:
    empty = Totals()
    return replace(trial, past=empty, previous=empty, before_splits=[], current=totals, past_of_phase=empty)


def whole_view(entry: Entry) -> Entry:
    """A view whose recent figures are those of the whole trial."""
    trial = entry.trial
    if not trial.past.span_ns:
        return entry
    return replace(entry, trial=replace(_with_only(trial, trial.totals()), period_starts=[]))


def _overlap_s(one: Stretch, other: Stretch, shift: float) -> float:
    return min(one.until, other.until + shift) - max(one.since, other.since + shift)


def _view_during(entry: Entry, during: Stretch, shift: float) -> Entry:
    """A view of its phase that covers most of that time, or of the whole trial if it has no such phase."""
    trial = entry.trial
    phase = max(phases_of(trial), key=lambda each: _overlap_s(during, each.pace, shift), default=None)
    if not (phase and phase.totals and trial.course.phases) or _overlap_s(during, phase.pace, shift) <= 0:
        return whole_view(entry)
    course = Course(pace=Pace(phase.pace), phases=trial.course.phases)
    view = replace(_with_only(trial, phase.totals), course=course, blocks=[], period_starts=[phase.pace.since])
    return replace(entry, trial=replace(view, waiting_since=None, stepping_since=None))


def job_during(job: Job, entry: Entry, during: Stretch) -> Job:
    """The job with the figures that it had in one of this entry's phases."""
    return Job(_view_during(each, during, each.node.started - entry.node.started) for each in job.entries)
