"""Every sample has the same label, and it is neither a placeholder nor a common class beside a rare one."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy

from dltui.analysis.checking.problem import ERROR, WARNING, Outcome, Problem, Severity, error_if
from dltui.model.ignored_labels import IGNORED_LABEL
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.source import SourceLine
from dltui.trial.checking.case import Case
from dltui.trial.checking.following import VisitStep, array_of, arrays_in
from dltui.trial.checking.kinds.empty_labels import is_ignored_by_custom
from dltui.trial.checking.labels import is_named_otherwise, labels_of
from dltui.trial.checking.limits import NotChecked, for_at_most
from dltui.trial.checking.maps import classes_of
from dltui.trial.checking.placeholders import writes_out
from dltui.trial.checking.summaries import FieldSummary
from dltui.trial.checking.survey import Survey

_LEAST_SAMPLES = 16
_ENOUGH_SAMPLES = 500
_SURELY_SEEN = 10
"""A class that should have come so many times has not been missed by chance."""
_FOLLOWED = 6
_LOOKING_S = 1.5
_MOST_CLASSES = 1000


def _is_one_class(column: list[FieldSummary]) -> bool:
    """A row of the same one-hot vector counts too."""
    first = column[0]
    if is_ignored_by_custom(column):
        return False
    if first.is_flat:
        return all(each.is_flat and each.low == first.low for each in column) and first.low != IGNORED_LABEL
    is_one_hot = len(first.shape) == 1 and (first.low, first.high, first.variety) == (0, 1, 2)
    return is_one_hot and all(each.checksum == first.checksum for each in column)


def _stored_tables(case: Case) -> list[numpy.ndarray]:
    """Those with a class for each sample."""
    stored, _ = case.loader.stored_at(case.some_indices(1)[0])
    values = [each for value in attributes(stored).values() for each in (value, *_if_few(value))]
    tables = [table for table in map(array_of, values) if table is not None and table.size == len(stored)]
    return [table for table in tables if len(numpy.unique(table)) <= min(_MOST_CLASSES, table.size // 2)]


def _if_few(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) and len(value) < _LEAST_SAMPLES else ()


def _may_be_rare(case: Case, value: float) -> bool:
    """Whether the dataset's own table has other classes, but too few for them to have come."""
    shares = [(table != value).mean() for table in _stored_tables(case)]
    return any(0 < share * case.survey.count < _SURELY_SEEN for share in shares)


def _differs_in_other_loaders(case: Case, name: str, first: FieldSummary) -> bool:
    for other in case.held.others[:2]:
        survey = Survey()
        with contextlib.suppress(Exception):
            size = other.samples_in_dataset or 0
            survey.read_indices(other, range(0, size, size // _ENOUGH_SAMPLES + 1), _LOOKING_S, 1)
        if any(
            each.checksum != first.checksum and each.shape == first.shape for _, each in survey.columns.get(name, ())
        ):
            return True
    return False


def _line_that_flattens(case: Case) -> SourceLine | None:
    """The line that makes a map of a single class, after one of several classes was seen."""
    steps: list[tuple[SourceLine, bool]] = []

    def watch(ended: VisitStep, _: VisitStep, variables: Mapping[str, Any]) -> None:
        found = [classes for classes in map(classes_of, arrays_in(variables)) if classes is not None]
        steps.extend((ended.line, len(classes) > 1) for classes in found if ended.line)

    lines = []
    for index in for_at_most(_LOOKING_S, case.some_indices(_FOLLOWED)):
        steps.clear()
        case.visits.follow(index, watch, seed=0)
        several = next((at for at, (_, has_several) in enumerate(steps) if has_several), len(steps))
        lines.append(next((line for line, has_several in steps[several:] if not has_several), None))
    return lines[0] if all(lines) else None


def _is_placeholder(case: Case, value: float) -> bool:
    _, follower = case.visits.follow(case.collated(case.some_indices(1)[0]), lambda *_: None)
    return any(writes_out(code, value) for code in follower.codes)


def _evidence(case: Case, name: str, first: FieldSummary) -> tuple[Severity, str, SourceLine | None] | None:
    survey, size = case.survey, case.loader.samples_in_dataset
    has_seen_all = survey.has_ended or (size is not None and survey.count >= size)
    has_others = any(not _is_one_class(case.column(other)) for other in labels_of(case))
    if not first.is_scalar and (line := _line_that_flattens(case)):
        has_seen_enough = has_seen_all or survey.count >= _ENOUGH_SAMPLES
        is_certain = has_seen_enough and not has_others and not _is_placeholder(case, first.low)
        return error_if(is_certain), " The maps have several classes until this line.", line
    if not has_seen_all and (survey.count < _ENOUGH_SAMPLES or not case.loader.can_be_indexed):
        raise NotChecked(f"`{name}` has one class in {case.samples_read}, which are too few to tell")
    if case.loader.can_be_indexed and not has_seen_all and _may_be_rare(case, first.low):
        return None
    if _differs_in_other_loaders(case, name, first):
        return ERROR if has_seen_all else WARNING, " Another loader of the script has other classes.", None
    # A detector of one class still learns from its boxes, and one head of several from the others.
    is_a_list = len({each.shape for each in case.column(name)}) > 1 and sum(length > 1 for length in first.shape) < 2
    if is_a_list or has_others or is_named_otherwise(name) or _is_placeholder(case, first.low):
        return None
    return WARNING, "", case.loader.loads_at


def check(case: Case) -> Outcome:
    labels = labels_of(case)
    if case.survey.count < _LEAST_SAMPLES:
        return Outcome.unchecked(f"{case.samples_read} are too few to tell")
    if not labels:
        return Outcome.unchecked("no field is known to be a label")
    problems = []
    for name in labels:
        index, first = case.survey.columns[name][0]
        if _is_one_class(case.column(name)) and (evidence := _evidence(case, name, first)):
            severity, more, place = evidence
            value = f"{first.low:g}" if first.is_flat else "the same class"
            message = f"`{name}` is {value} in all {case.samples_read}.{more}"
            fix = "Check how the labels are read, scaled and cast, and how the data is split."
            problems.append(Problem(severity, message, fix, place, name, index))
    return Outcome(f"{', '.join(f'`{name}`' for name in labels[:3])} in {case.samples_read}", problems[:3])
