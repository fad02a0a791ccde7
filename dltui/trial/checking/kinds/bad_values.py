"""A field holds NaN or infinity, and no mask or length beside it says that those places are to be passed over."""

from __future__ import annotations

import numpy

from dltui.analysis.checking.problem import Outcome, Problem, error_if
from dltui.model.units import plural
from dltui.trial.checking.case import Case

_MOST_TOLD = 3


def _is_not_finite(array: numpy.ndarray) -> bool:
    return array.dtype.kind in "fc" and not numpy.isfinite(array).all()


def check(case: Case) -> Outcome:
    """A loss may pass over NaN in a target, so only the largest field makes an error."""
    problems = []
    for name, found in list(case.non_finite.fields.items())[:_MOST_TOLD]:
        message = f"`{name}` holds {found.value} in {plural(found.rows, 'row')} of {case.samples_read}"
        message += ", and no mask beside it marks those places."
        fix = "Mend or drop such samples. Check the stored data first, and then each division or logarithm."
        place = case.line_that_makes(found.index, _is_not_finite)
        problems.append(Problem(error_if(found.is_the_largest_field), message, fix, place, name, found.index))
    return Outcome(case.samples_read, problems)
