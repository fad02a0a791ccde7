"""Whether hitches are the job's own habit, as checkpoints are, or something that happened to it."""

from __future__ import annotations

from dltui.session.course import Course, Recurrence, Spacing

CLUSTER_GAP_S = 15
"""Hitches that are no further apart than this may be one incident."""

# A few gaps may be alike by chance, so the unevenness that is allowed grows with their number, up to the most.
_UNEVEN_FOR_EACH = 0.04
_MOST_UNEVEN = 0.35
_REGULAR_SLOWINGS = 6
_UNEVEN_CLOCKWORK = 0.1
_LONGEST_HABIT_S = 3600  # What slows a job more rarely is an incident each time, however regular it is.
_MANY = 8
_NOISE_S = 5  # Many stalls that are shorter than this, all through a trial, are its usual noise.


def is_even(spacing: Spacing) -> bool:
    return spacing.marks > 2 and spacing.unevenness <= min(_MOST_UNEVEN, _UNEVEN_FOR_EACH * (spacing.marks - 2))


def are_a_habit(slowings: Spacing) -> bool:
    """Whether slow phases come like the job's own epochs. A nightly backup that slows the storage does not."""
    is_clockwork = slowings.marks >= _REGULAR_SLOWINGS and slowings.unevenness <= _UNEVEN_CLOCKWORK
    return is_clockwork and slowings.mean <= _LONGEST_HABIT_S


def _fills_the_trial(recurrence: Recurrence, course: Course) -> bool:
    """Whether hardly any has been left out before the first or after the last."""
    steps = recurrence.in_steps
    most_gaps = 2 if steps.marks < _MANY else 4
    return max(steps.first, course.steps - steps.last) <= most_gaps * steps.mean


def is_regular(recurrence: Recurrence, course: Course) -> bool:
    if recurrence.are_at_ends:
        return True
    if recurrence.kind in ("wait", "step") and recurrence.in_time.mean > _LONGEST_HABIT_S:
        return False
    count, fills = recurrence.in_time.marks, _fills_the_trial(recurrence, course)
    if is_even(recurrence.in_steps) or is_even(recurrence.in_time):
        return fills or recurrence.in_time.mean > 2 * CLUSTER_GAP_S
    if recurrence.kind in ("pause", "ranks"):
        return fills and (count == 2 or count >= _MANY)
    return fills and count >= _MANY and recurrence.lengths.quantiles(0.5)[0] < _NOISE_S * 1e9
