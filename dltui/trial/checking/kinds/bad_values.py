"""A field holds NaN or infinity, and no mask or length beside it says that those places are to be passed over."""

from __future__ import annotations

import contextlib
from itertools import product

import numpy

from dltui.analysis.checking.problem import Outcome, Problem, error_if
from dltui.model.units import plural
from dltui.trial.checking.case import Case
from dltui.trial.checking.limits import OutOfTime, for_at_most, interrupted_after
from dltui.trial.held.fields import fields_of

_MOST_TOLD = 3
_SEEDS = 64
_LOOKING_S = 1.0


def _is_not_finite(array: numpy.ndarray) -> bool:
    return array.dtype.kind in "fc" and not numpy.isfinite(array).all()


def _visit_that_shows_it(case: Case, name: str, indices: tuple[int, ...]) -> tuple[int | None, int]:
    """An index and a seed. A transform that is applied only now and then may be the cause."""
    with contextlib.suppress(Exception, OutOfTime), interrupted_after(2 * _LOOKING_S):
        for seed, index in for_at_most(_LOOKING_S, product(range(_SEEDS), indices)):
            fields = fields_of(case.visits.load(case.collated(index), seed))
            if any(each.name == name and each.array is not None and _is_not_finite(each.array) for each in fields):
                return index, seed
    return indices[0] if len(indices) == 1 else None, 0


def check(case: Case) -> Outcome:
    """A loss may pass over NaN in a target, so only the largest field makes an error."""
    problems = []
    for name, found in list(case.non_finite.fields.items())[:_MOST_TOLD]:
        message = f"`{name}` holds {found.value} in {plural(found.rows, 'row')} of {case.samples_read}"
        message += ", and no mask beside it marks those places."
        fix = "Mend or drop such samples. Check the stored data first, and then each division or logarithm."
        index, seed = _visit_that_shows_it(case, name, found.indices)
        place = case.line_that_makes(index, _is_not_finite, seed)
        problems.append(Problem(error_if(found.is_the_largest_field), message, fix, place, name, index))
    return Outcome(case.samples_read, problems)
