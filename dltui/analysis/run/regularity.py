"""Whether hitches are the job's own habit, as checkpoints are, or something that happened to it."""

from __future__ import annotations

from dltui.session.course import Course, Recurrence, Spacing

TRAIN_GAP_S = 15
"""Hitches that are no further apart than this may be one incident."""

# Gaps are even if they differ by this much for each one beyond the first, as few are alike by chance, up to the most.
_UNEVEN_FOR_EACH, _MOST_UNEVEN = 0.04, 0.35
_MANY = 8
_NOISE_S = 5


def is_even(spacing: Spacing) -> bool:
    return spacing.marks > 2 and spacing.unevenness <= min(_MOST_UNEVEN, _UNEVEN_FOR_EACH * (spacing.marks - 2))


def _fills_the_trial(recurrence: Recurrence, course: Course) -> bool:
    """Whether hardly any has been left out before the first or after the last."""
    steps = recurrence.in_steps
    most = (2 if steps.marks < _MANY else 4) * steps.mean
    return max(steps.first, course.steps - steps.last) <= most


def is_regular(recurrence: Recurrence, course: Course) -> bool:
    if recurrence.are_at_ends:
        return True
    count, fills = recurrence.in_time.marks, _fills_the_trial(recurrence, course)
    if is_even(recurrence.in_steps) or is_even(recurrence.in_time):
        return fills or recurrence.in_time.mean > 2 * TRAIN_GAP_S
    if recurrence.kind in ("pause", "ranks"):
        return fills and (count == 2 or count >= _MANY)
    return fills and count >= _MANY and recurrence.lengths.quantiles(0.5)[0] < _NOISE_S * 1e9
