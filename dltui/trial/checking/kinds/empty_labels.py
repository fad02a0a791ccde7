"""Labels are all the value that a loss ignores, so those samples teach nothing."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.checking.problem import ERROR, WARNING, Outcome, Problem
from dltui.model.ignored_labels import IGNORED_LABEL, IGNORED_PIXEL, IGNORED_TOKEN, LARGE_SHARE
from dltui.model.units import percent
from dltui.trial.checking.case import Case
from dltui.trial.checking.labels import labels_of
from dltui.trial.checking.summaries import FieldSummary, summaries_in

_LEAST_TOKENS = 8
_LEAST_SAMPLES = 16
_REVISITED = 6
_SEEDS = 6


def _is_empty(summary: FieldSummary, ignored: int) -> bool:
    return summary.is_flat and summary.low == ignored


def _stay_empty(case: Case, name: str, ignored: int, empty: list[int | None]) -> bool:
    """Random masking leaves a short row without a label now and then."""
    indices = [index for index in empty if index is not None]
    for index in indices[:_REVISITED]:
        for seed in range(_SEEDS):
            summary = summaries_in(case.visits.load(case.collated(index), seed)).get(name)
            if summary is None or not _is_empty(summary, ignored):
                return False
    return bool(indices)


def is_ignored_by_custom(column: list[FieldSummary]) -> bool:
    value = column[0].low
    are_flat = all(each.family == "whole" and each.is_flat and each.size > 1 and each.low == value for each in column)
    return are_flat and value in (IGNORED_TOKEN, IGNORED_PIXEL)


def _message(name: str, ignored: int, where: str) -> str:
    start = f"Every value of `{name}` is {ignored}"
    if ignored == IGNORED_LABEL:
        return f"{start}, which the loss ignores, {where}. Nothing is learnt from them."
    return f"{start}, which a loss often ignores, {where}."


def _by_custom(case: Case) -> Iterator[Problem]:
    labels = labels_of(case)
    if labels and all(is_ignored_by_custom(case.column(name)) for name in labels):
        index, first = case.survey.columns[labels[0]][0]
        message = _message(labels[0], int(first.low), f"in all {case.samples_read}")
        place = case.line_that_makes(index, lambda array: array.size > 1 and bool((array == first.low).all()))
        yield Problem(WARNING, message, "Check how the labels are mapped and masked.", place, labels[0], index)


def _labels_of_tokens(case: Case) -> list[str]:
    """Those with a value for each token of a row beside them. Only there does -1 mean what -100 does."""
    firsts = {name: case.column(name)[0] for name in case.survey.columns}
    rows = {name: each for name, each in firsts.items() if each.family == "whole" and len(each.shape) == 1}
    tokens = {each.size for each in rows.values() if each.low >= 0 and each.is_telling}
    labels = [name for name in labels_of(case) if name in rows and rows[name].size in tokens]
    return [name for name in labels if rows[name].size >= _LEAST_TOKENS and not is_ignored_by_custom(case.column(name))]


def _problem(case: Case, name: str, ignored: int, others_teach: bool) -> Problem | None:
    pairs = case.survey.columns[name]
    empty = [index for index, summary in pairs if _is_empty(summary, ignored)]
    share, are_many = len(empty) / len(pairs), len(empty) >= _LEAST_SAMPLES
    if share == 1 and (name == "labels" or not others_teach):
        if not (are_many or _stay_empty(case, name, ignored, empty)):
            return None
        severity, told = ERROR, f"in all {case.samples_read}"
    else:
        is_a_large_part = share >= LARGE_SHARE and are_many and not pairs[0][1].is_scalar
        if others_teach or not (is_a_large_part and _stay_empty(case, name, ignored, empty)):
            return None
        severity, told = WARNING, f"in {percent(share)} of {case.samples_read}"
    fix = "Check that truncation leaves the answer, and that the masking finds where it begins."
    place = case.line_that_makes(empty[0], lambda array: bool((array == ignored).all()))
    return Problem(severity, _message(name, ignored, told), fix, place, name, empty[0])


def _problems(case: Case, ignored: int, names: list[str]) -> Iterator[Problem]:
    ignoring = [name for name in names if any(each.low == ignored for each in case.column(name))]
    # Where one of several heads has no labels, the others still learn.
    heads = {*ignoring, *labels_of(case)}
    others_teach = any(not any(_is_empty(each, ignored) for each in case.column(name)) for name in heads)
    return filter(None, (_problem(case, name, ignored, others_teach) for name in ignoring))


def check(case: Case) -> Outcome:
    of_any_field = _problems(case, IGNORED_LABEL, list(case.survey.columns))
    of_tokens = _problems(case, IGNORED_TOKEN, _labels_of_tokens(case))
    return Outcome(case.samples_read, [*of_any_field, *of_tokens, *_by_custom(case)])
