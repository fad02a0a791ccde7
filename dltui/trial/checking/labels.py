"""Which fields of a batch are labels. Values cannot tell a label from a placeholder, so names and positions do."""

from __future__ import annotations

import re

from dltui.trial.checking import loops
from dltui.trial.checking.case import Case
from dltui.trial.held.fields import position_in_batch

_LABEL = re.compile(r"(^|[._])(labels?|targets?|y|gts?|lbls?|cls|class(es)?|seg|segmentation)($|[._[])", re.IGNORECASE)
_NO_LABEL = re.compile(r"mask|len|weight|size|shape|padding|meta", re.IGNORECASE)
_MAP = re.compile(r"^masks?$")


def is_an_index(case: Case, name: str) -> bool:
    """The labels of the first two samples may well be 0 and 1."""
    pairs = case.survey.columns[name]
    are_equal = all(summary.is_scalar and summary.low == index for index, summary in pairs)
    return are_equal and any(summary.low > 1 for _, summary in pairs)


def _is_label(case: Case, name: str) -> bool:
    column = case.column(name)
    if any(each.family == "text" for each in column) or is_an_index(case, name):
        return False
    is_a_map = sum(length > 1 for length in column[0].shape) >= 2
    if (position := position_in_batch(name)) is not None:
        # The second of a pair is one by custom, unless the loop throws it away.
        variable = loops.name_of_part(position)
        if variable is None or (position == 1 and not _NO_LABEL.search(variable)):
            return position == 1 and not (variable or "").startswith("_") and len(case.survey.columns) <= 3
        name = variable
    if is_a_map and _MAP.search(name):
        return not any(each.low == each.high == 1 for each in column)
    return bool(_LABEL.search(name)) and not _NO_LABEL.search(name) and not name.startswith("_")


def is_named_otherwise(name: str) -> bool:
    """Whether only its place in a pair makes it a label, while the loop calls it something else."""
    position = position_in_batch(name)
    variable = None if position is None else loops.name_of_part(position)
    return variable is not None and not (_LABEL.search(variable) or _MAP.search(variable))


def labels_of(case: Case) -> list[str]:
    return [name for name in list(case.survey.columns) if _is_label(case, name)]
