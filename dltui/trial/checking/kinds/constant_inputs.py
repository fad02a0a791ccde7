"""The model's input is the same in every sample. A constant mask, prompt or placeholder beside a real one is sound."""

from __future__ import annotations

from collections import Counter

import numpy

from dltui.analysis.checking.problem import WARNING, Outcome, Problem, error_if
from dltui.model.units import percent
from dltui.trial.checking.case import Case
from dltui.trial.checking.labels import is_an_index, labels_of
from dltui.trial.checking.summaries import FieldSummary

_LEAST_SAMPLES = 8
_LEAST_DATASET = 33
_LEAST_VALUES = 4
_SURELY_AN_INPUT = 256
_CHANNELS = 4
_MANY_BLANK = 0.05


def _varies(column: list[FieldSummary]) -> bool:
    return len({each.checksum for each in column}) > 1


def _could_be_the_input(case: Case, name: str, labels: list[str]) -> bool:
    column = case.column(name)
    if name in labels or not _varies(column) or is_an_index(case, name):
        return False
    if all(each.is_a_path for each in column):
        return False
    is_a_mask = all(each.family == "whole" and each.size > 1 and 0 <= each.low <= each.high <= 1 for each in column)
    return not (is_a_mask and "mask" in name)


def _all_alike(case: Case, name: str, labels: list[str]) -> Problem | None:
    index, first = case.survey.columns[name][0]
    varying = [each for each in case.survey.columns if _varies(case.column(each)) and not is_an_index(case, each)]
    is_blank = first.variety <= _CHANNELS and first.size >= _SURELY_AN_INPUT
    if any(_could_be_the_input(case, each, labels) for each in varying):
        return None
    # What looks like a label beside one shared graph may be the node to classify.
    if not is_blank and any(
        len({each.checksum for each in case.column(other)}) > case.survey.count / 4 for other in varying
    ):
        return None
    what = f"{first.low:g} everywhere" if first.is_flat else "the same"
    message = f"`{name}` is {what} in all {case.samples_read}, and no other input varies."
    if first.is_flat:
        fix = "Check how it is read, scaled and cast."
        place = case.line_that_makes(index, lambda array: array.size >= _LEAST_VALUES and _is_flat(array))
    else:
        fix, place = "Check that loading uses the index, and does not reuse one buffer or file.", case.loader.loads_at
    return Problem(error_if(is_blank or not varying), message, fix, place, name, index)


def _is_flat(array: numpy.ndarray) -> bool:
    return bool(array.min() == array.max())


def _blank_on_failure(case: Case, name: str) -> Problem | None:
    """Silence and empty crops are sound. What stands in for a sample that failed to load is not."""
    pairs = case.survey.columns[name]
    commonest, count = Counter(summary.checksum for _, summary in pairs).most_common(1)[0]
    index = next(index for index, summary in pairs if summary.checksum == commonest)
    if count < max(_LEAST_SAMPLES, _MANY_BLANK * len(pairs)) or index is None:
        return None
    others = [index for index, summary in pairs if summary.checksum != commonest and index is not None]
    failure, usual = (case.visits.follow(each, lambda *_: None)[1].swallowed for each in (index, others[0]))
    if failure is None or failure == usual:
        return None
    message = f"`{name}` is the same in {percent(count / len(pairs))} of {case.samples_read}. "
    message += f"Loading this one raises {failure[1]}, which is caught."
    return Problem(WARNING, message, "Mend or drop the samples that fail to load.", failure[0], name, index)


def check(case: Case) -> Outcome:
    basis, labels = case.samples_read, labels_of(case)
    size = case.loader.samples_in_dataset or case.survey.count
    if len(case.survey.rows) < _LEAST_SAMPLES or size < _LEAST_DATASET:
        return Outcome.unchecked(f"{basis} are too few to tell")
    if unreadable := next(iter(case.survey.unreadable), None):
        return Outcome.unchecked(f"the input may be `{unreadable}`, which cannot be read")
    inputs = [name for name in case.survey.columns if name not in labels and case.column(name)[0].family != "text"]
    largest = max(inputs, key=lambda name: case.column(name)[0].size, default=None)
    if largest is None or case.column(largest)[0].size < _LEAST_VALUES:
        return Outcome(basis)
    if _varies(case.column(largest)):
        problem = _blank_on_failure(case, largest)
    else:
        problem = _all_alike(case, largest, labels)
    return Outcome(basis, [problem] if problem else [])
