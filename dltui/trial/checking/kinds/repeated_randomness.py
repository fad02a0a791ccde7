"""Workers draw the same random numbers as each other, or as they did in the last epoch."""

from __future__ import annotations

import random
import sys
from itertools import combinations

import numpy

from dltui.analysis.checking.problem import ERROR, WARNING, Outcome, Problem
from dltui.model.units import plural
from dltui.trial.checking import loops
from dltui.trial.checking.case import Case
from dltui.trial.checking.limits import for_at_most
from dltui.trial.checking.randomness import lines_that_draw, outcomes_under_seeds

_LEAST_SHARED = 3
_VISITED = 6
_SEEDS = 4
_LOOKING_S = 2.0


def draw_as_a_training_would() -> None:
    """Workers may take their seeds from this process's generators, which move on during a real epoch."""
    random.seed(random.getrandbits(32))
    numpy.random.seed(numpy.random.randint(1 << 31))
    if torch := sys.modules.get("torch"):
        torch.rand(1)


def _are_alike(ours: set[int], theirs: set[int]) -> bool:
    return len(ours & theirs) >= _LEAST_SHARED


def _repeating(case: Case) -> Problem | None:
    first, *later = case.workers_draws
    fix = f"Seed each of the dataset's generators anew in each worker, from {case.loader.worker_seed_words}."
    for one, other in combinations(first, 2):
        if _are_alike(first[one], first[other]):
            message = f"Workers {one} and {other} draw the same random numbers, so they augment their samples alike."
            return Problem(ERROR, message, fix)
    restarts = not case.loader.workers_persist and not loops.may_change_between_epochs(case.loader)
    if restarts and any(
        _are_alike(states, epoch.get(worker, set())) for epoch in later for worker, states in first.items()
    ):
        return Problem(WARNING, "Each epoch's workers draw the same random numbers as the last epoch's.", fix)
    return None


def check(case: Case) -> Outcome:
    if case.loader.workers == 0:
        return Outcome("it loads in one process")
    if not case.loader.can_be_indexed:
        return Outcome.unchecked("the workers of a stream may need the same numbers, to agree on their shards")
    if not (case.workers_draws and case.workers_draws[0]):
        return Outcome.unchecked("the workers' generators could not be read; that takes forked workers and two loads")
    basis = f"the generators of {plural(len(case.workers_draws[0]), 'worker')}"
    if not (problem := _repeating(case)):
        return Outcome(basis)
    # It matters only if those numbers reach a sample, which they do not where each sample sets its own seed.
    for index in for_at_most(_LOOKING_S, case.some_indices(_VISITED)):
        if len(outcomes_under_seeds(case, case.collated(index), _SEEDS)) > 1:
            lines = lines_that_draw(case, case.collated(index), seed=0)
            return Outcome(basis, [problem._replace(place=next(iter(lines), None), sample=index)])
    return Outcome(basis)
