"""Labels are all the value that a loss ignores, so those samples teach nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy

from dltui.analysis.checking.problem import ERROR, WARNING, Outcome, Problem
from dltui.model.units import percent
from dltui.probe.measure.empty_rows import IGNORED
from dltui.trial.checking.case import Case
from dltui.trial.checking.labels import labels_of
from dltui.trial.checking.summaries import Summary, outline_of

_ALSO_IGNORED = (-1, 255)
"""By custom, in rows of tokens and in maps of classes."""
_MANY = 0.25
_LEAST_SAMPLES = 16
_REVISITED = 6
_SEEDS = 6


def _is_empty(summary: Summary) -> bool:
    return summary.is_flat and summary.low == IGNORED


def _is_all_ignored(array: numpy.ndarray) -> bool:
    return bool((array == IGNORED).all())


def _stay_empty(case: Case, name: str, indices: list[int]) -> bool:
    """Random masking leaves a short row without a label now and then."""
    for index in indices[:_REVISITED]:
        for seed in range(_SEEDS):
            summary = outline_of(case.visits.load(case.collated(index), seed)).get(name)
            if summary is None or not _is_empty(summary):
                return False
    return bool(indices)


def is_ignored_by_custom(column: list[Summary]) -> bool:
    value = column[0].low
    are_flat = all(each.family == "whole" and each.is_flat and each.size > 1 and each.low == value for each in column)
    return are_flat and value in _ALSO_IGNORED


def _by_custom(case: Case) -> Iterator[Problem]:
    labels = labels_of(case)
    if labels and all(is_ignored_by_custom(case.column(name)) for name in labels):
        index, first = case.survey.columns[labels[0]][0]
        message = (
            f"Every value of `{labels[0]}` is {first.low:g}, which a loss often ignores, in all {case.samples_read}."
        )
        place = case.line_that_makes(index, lambda array: array.size > 1 and bool((array == first.low).all()))
        yield Problem(WARNING, message, "Check how the labels are mapped and masked.", place, labels[0], index)


def _problems(case: Case) -> Iterator[Problem]:
    columns = case.survey.columns
    # Where one of several heads has no labels, the others still learn.
    ignoring = [name for name in columns if any(each.low == IGNORED for each in case.column(name))]
    taught = {name for name in {*ignoring, *labels_of(case)} if not any(map(_is_empty, case.column(name)))}
    for name in ignoring:
        empty = [index for index, summary in columns[name] if _is_empty(summary)]
        share = len(empty) / len(columns[name])
        if share == 1 and not (taught and name != "labels"):
            severity, told = ERROR, f"in all {case.samples_read}"
        elif share < _MANY or len(empty) < _LEAST_SAMPLES or taught or case.column(name)[0].is_scalar:
            continue
        elif _stay_empty(case, name, [index for index in empty if index is not None]):
            severity, told = WARNING, f"in {percent(share)} of {case.samples_read}"
        else:
            continue
        message = f"Every value of `{name}` is {IGNORED}, which the loss ignores, {told}. Nothing is learnt from them."
        fix = "Check that truncation leaves the answer, and that the masking finds where it begins."
        yield Problem(severity, message, fix, case.line_that_makes(empty[0], _is_all_ignored), name, empty[0])


def check(case: Case) -> Outcome:
    return Outcome(case.samples_read, [*_problems(case), *_by_custom(case)])
