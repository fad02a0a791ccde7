"""Every epoch has the same order. One that is never shuffled at all may be meant, as for a series or for evaluation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy

from dltui.analysis.checking.problem import WARNING, Outcome, Problem
from dltui.model.loader_names import TRAINING, LoaderName
from dltui.probe.measure.label_runs import LabelRuns
from dltui.trial.checking import loops
from dltui.trial.checking.case import Case
from dltui.trial.checking.following import VisitStep, parts_of
from dltui.trial.checking.labels import labels_of
from dltui.trial.checking.randomness import lines_that_draw
from dltui.trial.checking.summaries import checksum_of_all
from dltui.trial.held.generators import state_of

_LEAST_SAMPLES = 16
_SHUFFLED = 0.1


def _class_label(case: Case) -> str | None:
    for name in labels_of(case):
        column = case.column(name)
        are_classes = all(each.is_scalar and each.low.is_integer() for each in column)
        if are_classes and 1 < len({each.low for each in column}) <= len(column) / 4:
            return name
    return None


def _never_shuffled(case: Case) -> Problem | None:
    if (name := _class_label(case)) is None:
        return None
    runs = LabelRuns()
    runs.add(
        [int(label) for _, label in sorted((at, each.low) for at, each in case.survey.columns[name] if at is not None)]
    )
    message = "The loader is not shuffled: every epoch has the same batches, in the dataset's own order."
    if runs.are_sorted:
        message += f" In that order `{name}` comes class by class."
    elif case.loader.role != TRAINING:
        return None
    return Problem(WARNING, message, "Shuffle it, as with shuffle=True, unless that order is meant.", field=name)


def _shuffled_alike(case: Case, sample: int | None) -> Problem:
    message = "The samples are shuffled, but the second epoch has the same order as the first."
    fix = "Shuffle with another seed in each epoch, such as seed + epoch."
    if case.loader.script_sets_epoch is False:
        message += " Nothing calls set_epoch."
        fix = "Call set_epoch(epoch) on the sampler or the dataset before each epoch."
    elif case.loader.script_sets_epoch and case.loader.workers_persist and not case.orders:
        fix = "Persistent workers keep their own copy of the dataset, which set_epoch does not reach. Turn them off."
    return Problem(WARNING, message, fix, sample=sample)


def _by_indices(case: Case) -> Problem | None:
    first = case.orders[0]
    if len(first.indices) < max(_LEAST_SAMPLES, 2 * first.widest_batch):
        return None
    if not all(numpy.array_equal(first.indices, each.indices) for each in case.orders[1:]):
        return None
    if (numpy.diff(first.indices) < 0).mean() < _SHUFFLED:
        return _never_shuffled(case)
    if loops.reads_one_epoch():
        return None
    # Rows that are sorted by length are out of order too, but nobody has asked for a shuffle.
    if case.loader.shuffles or case.loader.role == TRAINING or case.loader.script_sets_epoch is False:
        return _shuffled_alike(case, int(first.indices[0]))
    return None


def _stream_draws(case: Case) -> bool:
    """From a generator of its own making too."""
    generators: list[Any] = []

    def watch(_: VisitStep, __: VisitStep, variables: Mapping[str, Any]) -> None:
        generators.extend(each for each in parts_of(variables) if state_of(each) is not None)

    case.visits.follow(0, watch)
    return bool(generators or lines_that_draw(case, 0))


def _without_a_problem(case: Case, basis: str) -> Outcome:
    if case.loader.dltui_sets_epoch:
        return Outcome.unchecked("dltui called set_epoch itself, as the script names it but had not called it yet")
    return Outcome(basis)


def _by_contents(case: Case) -> Outcome:
    first, second = ([checksum_of_all(row.fields) for row in each.rows] for each in (case.survey, case.next_epoch))
    count = min(case.survey.delivered, len(second))
    if count < _LEAST_SAMPLES or case.loader.can_be_indexed:
        return Outcome.unchecked(case.why_no_orders if case.loader.can_be_indexed else "no second epoch could be read")
    basis = f"the first {count:,} samples of 2 epochs"
    has_epochs = case.survey.has_ended or case.loader.batches_in_epoch or case.loader.script_sets_epoch is not None
    is_alike = first[:count] == second[:count] and len(set(second)) > count / 2
    if has_epochs and is_alike and not loops.may_change_between_epochs(case.loader) and _stream_draws(case):
        return Outcome(basis, [_shuffled_alike(case, None)._replace(place=case.loader.loads_at)])
    return _without_a_problem(case, basis)


def check(case: Case) -> Outcome:
    if LoaderName.parse(case.loader.name).evaluates:
        return Outcome.unchecked("the order of a loader for evaluation does not matter")
    if not case.orders:
        return _by_contents(case)
    if not (problem := _by_indices(case)):
        return _without_a_problem(case, f"the indices of {len(case.orders)} epochs")
    if loops.may_change_between_epochs(case.loader):
        return Outcome.unchecked("the script's loop may change the order between epochs, and the loop was not run")
    return Outcome(f"the indices of {len(case.orders)} epochs", [problem])
