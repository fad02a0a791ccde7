"""How far a job's steady pace would differ if the job ran again. Pauses, validation and incidents are no part of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from dltui.analysis.intervals import rate_of_blocks
from dltui.analysis.run import Run
from dltui.session.pace import Stretch
from dltui.session.reading import Entry
from dltui.session.state import Trial

_LEAST_READINGS = 4
# Successive readings are alike, so however many there are, they count for as much as a trial's eight stretches.
_MOST_DEGREES = 7
# A block that is this much slower than the usual one holds a pause or an incident.
_HELD_UP = 1.25


class Noise(NamedTuple):
    error: float | None
    """The standard error, as a share of the pace. None if the run was too short to tell."""
    degrees: float = 0


def _steady_paces(run: Run, last: Trial) -> list[Stretch]:
    """The phases that are no incidents, and the last readings if they belong to no phase yet."""
    paces = [each.pace for each in run.phases if not each.is_incident]
    held = Stretch.of(last.course.pace.held)
    is_in_a_phase = any(each.pace.until >= held.until for each in run.phases)
    if is_in_a_phase or any(each.end_s > held.since for each in run.incidents):
        return paces
    return [*paces, held]


def _variance_of_stalls(run: Run, trial: Trial) -> float:
    """Stalls that are too short to be incidents come by chance, and the phases leave them out."""
    recurrences = trial.course.recurrences.values()
    stalls = (stall for each in recurrences if each.kind in ("wait", "step") for stall in each.hitches)
    return sum(
        stall.lost_s**2
        for stall in stalls
        if not any(each.start_s < stall.until and stall.since < each.end_s for each in run.incidents)
    )


def _drift(trial: Trial) -> float:
    """The error that long stretches show. Single readings cannot tell that a machine's speed wanders."""
    blocks = [(samples, ns) for samples, ns in trial.blocks if samples]
    if not blocks:
        return 0
    usual_ns = median(ns / samples for samples, ns in blocks)
    estimate = rate_of_blocks([(samples, ns) for samples, ns in blocks if ns / samples <= _HELD_UP * usual_ns])
    if estimate is None:
        return 0
    return estimate.error or 0


def steady_noise(run: Run, trials: Sequence[Entry], steps: int) -> Noise:
    """`trials` are those of the first rank's training loader, and `steps` is how many of its steps are compared."""
    paces = _steady_paces(run, trials[-1].trial)
    readings, busy_s = sum(each.readings for each in paces), sum(each.busy_s for each in paces)
    if readings < _LEAST_READINGS or not busy_s:
        return Noise(None)
    variance = sum(each.variance * each.calls for each in paces)
    variance += sum(_variance_of_stalls(run, each.trial) for each in trials)
    # The phases reach beyond a chosen part of the session, whose fewer steps tell less.
    variance *= max(1, sum(each.calls for each in paces) / steps)
    longest = max((each.trial for each in trials), key=lambda trial: trial.totals().ns)
    error = max(math.sqrt(variance) / busy_s, _drift(longest))
    # A core's speed wanders at every time scale, so a job that computes sees only about half of its own error.
    computing = min(1.0, longest.totals().cpu_cores or 0)
    return Noise(error * (1 + computing), min(_MOST_DEGREES, readings - 1))
