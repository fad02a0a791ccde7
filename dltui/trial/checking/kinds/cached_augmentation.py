"""A sample is augmented on its first visit and then kept, so that every later epoch gets that one version."""

from __future__ import annotations

from dltui.analysis.checking.problem import WARNING, Outcome, Problem
from dltui.model.units import plural
from dltui.trial.checking.case import Case
from dltui.trial.checking.randomness import checksum_in, lines_that_draw
from dltui.trial.held.generators import states_of

_SAMPLES = 4
_VISITS = 3


def _visit(case: Case, index: int) -> tuple[int, bool]:
    """Its result, and whether it drew."""
    before = states_of(case.visits.generators)
    result = checksum_in(case.visits.load(index))
    return result, states_of(case.visits.generators) != before


def _draws_only_at_first(case: Case, index: int) -> bool:
    first, drew = _visit(case, index)
    return drew and all(_visit(case, index) == (first, False) for _ in range(_VISITS))


def check(case: Case) -> Outcome:
    if not case.keeps_its_dataset:
        return Outcome("each epoch's workers begin with a fresh copy of the dataset")
    if not (case.loader.can_be_indexed and case.orders):
        return Outcome.unchecked(case.why_no_orders or "the loader cannot be indexed")
    *indices, last = case.indices[-_SAMPLES - 1 :]
    if len(indices) < _SAMPLES:
        return Outcome.unchecked("the loader reaches too few samples")
    for count, index in enumerate(indices, 1):
        if not _draws_only_at_first(case, index):
            return Outcome(f"the first visit to {plural(count, 'sample')}")
    message = f"Each of {_SAMPLES} samples drew random numbers on its first visit, and never on {_VISITS} later ones, "
    message += "which gave the first result again."
    fix = "Cache a sample before its random transforms, and apply those on every visit."
    place = next(iter(lines_that_draw(case, last)), case.loader.loads_at)
    return Outcome(f"the first visit to {_SAMPLES} samples", [Problem(WARNING, message, fix, place, sample=last)])
