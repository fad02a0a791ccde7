"""A visit changes the stored sample, so that each epoch gets another.

Three things must be seen. The same seed gives another result after a few visits. Something that outlives a visit is
changed by it. And with that put back, the first result returns.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from dltui.analysis.checking.problem import Outcome, Problem, error_if
from dltui.model.units import plural
from dltui.trial.checking.case import Case
from dltui.trial.checking.cells import Cell, Cells
from dltui.trial.checking.following import VisitStep
from dltui.trial.checking.limits import for_at_most
from dltui.trial.checking.summaries import FieldSummary, checksum_of_all, summaries_in
from dltui.trial.checking.visits import Key

_SAMPLES = 12
_LOOKING_S = 2.5
_OTHER_SEEDS = (1, 2)
_GROWING_VISITS = 4


class Drift(NamedTuple):
    first: dict[str, FieldSummary]
    later: dict[str, FieldSummary]
    writers: dict[Cell, VisitStep]
    """Where each place is changed."""


def _restore_and_watch(
    case: Case, key: Key, cells: list[Cell], seed: int
) -> tuple[dict[str, FieldSummary], dict[Cell, VisitStep]]:
    for cell in cells:
        cell.restore()
    marks = {cell: cell.mark() for cell in cells}
    writers: dict[Cell, VisitStep] = {}

    def watch(ended: VisitStep, _: VisitStep, __: Mapping[str, Any]) -> None:
        writers.update({cell: ended for cell in cells if cell not in writers and cell.mark() != marks[cell]})

    return summaries_in(case.visits.follow(key, watch, (key, seed))[0]), writers


def _visit_and_collect(case: Case, key: Key) -> tuple[dict[str, FieldSummary], Cells]:
    cells = Cells()
    loaded, _ = case.visits.follow(key, lambda _, __, variables: cells.collect(variables), (key, 0))
    return summaries_in(loaded), cells


def _drift(case: Case, key: Key) -> Drift | None:
    for _ in range(2):  # The first visit may also fill a cache, which cannot be put back.
        first, cells = _visit_and_collect(case, key)
        for seed in _OTHER_SEEDS:
            case.visits.load(key, (key, seed))
        later = summaries_in(case.visits.load(key, (key, 0)))
        if checksum_of_all(later) == checksum_of_all(first):
            return None
        changed = [cell for cell in cells.found.values() if cell.mark() != cell.first]
        again, writers = _restore_and_watch(case, key, changed, 0)
        if checksum_of_all(again) == checksum_of_all(first):
            for seed in _OTHER_SEEDS:
                writers = writers or _restore_and_watch(case, key, changed, seed)[1]
            return Drift(first, later, writers)
    return None


def _changed_field(drift: Drift) -> str:
    changed = (
        name
        for name, each in drift.first.items()
        if name not in drift.later or drift.later[name].checksum != each.checksum
    )
    return next(changed, next(iter(drift.later)))


def _is_data(cell: Cell, drift: Drift) -> bool:
    """A count of visits, from which a dataset may take its seeds, is none."""
    if cell.number is None:
        return True
    changed = [each for name, each in drift.first.items() if drift.later.get(name) != each]
    return any(each.is_scalar and abs(each.low - cell.number) <= 1 for each in changed)


def _changed_by(case: Case, cells: list[Cell], other: Key) -> list[Cell]:
    marks = {cell: cell.mark() for cell in cells}
    for seed in (0, *_OTHER_SEEDS):
        case.visits.load(other, seed)
    return [cell for cell in cells if cell.mark() != marks[cell]]


def _keeps_changing(case: Case, key: Key, name: str, cells: list[Cell]) -> bool:
    """For what all samples share. A pool of recent samples to mix in is sound, and it stops growing."""
    results = [summaries_in(case.visits.load(key, 0))[name] for _ in range(_GROWING_VISITS)]
    if all(before.size < after.size for before, after in pairwise(results)):
        return True
    is_computed_on = any(cell.holds_fractions for cell in cells)
    return is_computed_on and len({each.checksum for each in results}) == len(results)


def _how(first: FieldSummary, later: FieldSummary | None) -> str:
    if later is None:
        return "is gone"
    if later.shape != first.shape:
        return f"has the shape {later.shape}, not {first.shape}"
    if (later.low, later.high) == (first.low, first.high):
        return "has other values"
    if first.is_scalar:
        return f"is {later.low:.4g}, not {first.low:.4g}"
    return f"runs from {later.low:.4g} to {later.high:.4g}, not from {first.low:.4g} to {first.high:.4g}"


def _problem(case: Case, index: int, other: int) -> Problem | None:
    key = case.collated(index)
    if not (drift := _drift(case, key)):
        return None
    name = _changed_field(drift)
    cells = [cell for cell in drift.writers if _is_data(cell, drift)]
    shared = _changed_by(case, cells, case.collated(other))
    own = [cell for cell in cells if cell not in shared]
    if not own and not (shared and _keeps_changing(case, key, name, shared)):
        return None
    step = drift.writers[(own or shared)[0]]
    who = f"`{step.call}`" if step.call else "Loading"
    message = f"{who} changes the stored data. Three visits later, under the same seed, `{name}` "
    message += f"{_how(drift.first[name], drift.later.get(name))}. With the stored data put back, it is as before."
    is_hidden = bool(own) and not case.keeps_its_dataset
    if is_hidden:
        message += " Workers that start anew for each epoch hide this, unless a sample is read twice in one."
    fix = "Copy the sample before changing it, as with clone() or copy(), or use an operation that is not in place."
    return Problem(error_if(not is_hidden), message, fix, step.line or case.loader.loads_at, name, index)


def check(case: Case) -> Outcome:
    indices, count = case.some_indices(2 * _SAMPLES + 1), 0
    # Earlier trials have visited the first ones, and some damage is done only once.
    chosen = case.indices[len(case.indices) // 2 :][:_SAMPLES] if case.loader.can_be_indexed else indices[:-1]
    for count, index in enumerate(for_at_most(_LOOKING_S, chosen), 1):
        farthest = max(indices, key=lambda other: abs(other - index))
        if problem := _problem(case, index, farthest):
            return Outcome(f"4 visits to {plural(count, 'sample')}", [problem])
    return Outcome(f"4 visits to {plural(count, 'sample')}")
