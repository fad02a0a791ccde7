"""An augmentation never takes effect: its result is thrown away, its seed is a constant, or it is never called.

Drawing random numbers to no effect is no fault by itself: a transform with p=0 does, and a choice among one caption.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping
from itertools import cycle, islice
from typing import Any, NamedTuple

from dltui.analysis.checking.problem import WARNING, Outcome, Problem
from dltui.model.loader_names import LoaderName
from dltui.model.units import plural
from dltui.probe.safety.bytecode import words_on
from dltui.probe.safety.inspecting import attributes, is_a
from dltui.probe.safety.source import SourceLine, assignment_of
from dltui.trial.checking import script
from dltui.trial.checking.case import Case
from dltui.trial.checking.following import VisitStep, arrays_in, is_array, parts_of, quick_checksum
from dltui.trial.checking.limits import NotChecked, for_at_most
from dltui.trial.checking.randomness import checksum_in, lines_that_draw, outcomes_under_seeds
from dltui.trial.held.generators import state_of, states_of

_SAMPLES = 16
_SEEDS = 3
_LOOKING_S = 1.0
_MOST_LINES = 12
_LINES_S = 3.0
_TRIALS = 80
_LEAST_TRIALS = 40
_LEAST_IF_NOTHING_VARIES = 8
_BULK = 16
_MOST_INPUTS = 4
_MOST_TRANSFORMS = 8
_TRIES = 8
_TOO_SLOW = "there was no time to try each line that draws random numbers often enough"


class _Run(NamedTuple):
    result: int
    made: frozenset[int]
    """Checksums of the arrays that steps have made, and of the lines that have worked on arrays."""


def _run_with(case: Case, index: int, line: SourceLine, trial: int, variant: int) -> _Run:
    """One visit, in which only the numbers that this line draws depend on `variant`."""
    visits = case.visits
    made: set[int] = set()
    arrays_at: dict[SourceLine, set[str]] = {}
    turns = 0

    def watch(ended: VisitStep, following: VisitStep, variables: Mapping[str, Any]) -> None:
        nonlocal turns
        if turns:
            made.update(quick_checksum(each) for each in arrays_in(variables) if each.size >= _BULK)
            if ended.line and not ended.call:
                arrays_at.setdefault(ended.line, {name for name, value in variables.items() if is_array(value)})
        if (ended.line == line) != (following.line == line):
            turns += 1
            visits.seed(trial, turns, variant if following.line == line else None)

    loaded, follower = visits.follow(index, watch, seed=trial)
    # What compiled code returns is never seen if it is not kept, as in `if random() < 0.5: x.flip(-1)`.
    for place, names in arrays_at.items():
        codes = (code for code in follower.codes if code.co_filename == place.file)
        if any(names.intersection(words_on(code, place.number)) for code in codes):
            made.add(hash(place))
    return _Run(checksum_in(loaded), frozenset(made))


def _witness_of_waste(case: Case, line: SourceLine, least_trials: int) -> int | None:
    """A sample for which this line's numbers change an array on the way, if they never change any sample."""
    witnesses: list[int] = []
    trials = 0
    for index in for_at_most(_LINES_S, islice(cycle(case.some_indices(_SAMPLES)), _TRIALS)):
        trials += 1
        one, other = (_run_with(case, index, line, trials, variant) for variant in (1, 2))
        if one.result != other.result or (trials >= 2 * _LEAST_IF_NOTHING_VARIES and not witnesses):
            return None
        if one.made != other.made:
            witnesses.append(index)
    if trials < least_trials:
        raise NotChecked(_TOO_SLOW)
    return witnesses[0] if len(witnesses) >= 2 else None


def _discarded(case: Case, varies: bool) -> Outcome:
    lines: dict[SourceLine, None] = {}
    for index in for_at_most(_LOOKING_S, case.some_indices(_SEEDS)):
        lines |= dict.fromkeys(lines_that_draw(case, index, seed=index))
    suspects, cleared = list(lines)[:_MOST_LINES], 0
    for line in for_at_most(_LINES_S, suspects):
        with contextlib.suppress(NotChecked):
            witness = _witness_of_waste(case, line, _LEAST_TRIALS if varies else _LEAST_IF_NOTHING_VARIES)
            if witness is not None:
                message = "This line's random numbers change what is done to an array, but never the returned sample."
                fix = "Keep the result, as in `x = transform(x)`, and return that variable."
                return Outcome("", [Problem(WARNING, message, fix, line, sample=witness)])
            cleared += 1
    return Outcome("") if cleared == len(suspects) else Outcome.unchecked(_TOO_SLOW)


def _states_on_the_way(case: Case, index: int) -> dict[int | None, SourceLine | None]:
    """Each state that any generator takes after the start, with the line that brings it about."""
    visits = case.visits
    states: dict[int | None, SourceLine | None] = {}
    visits.seed(index)
    at_first = set(states_of(visits.generators))

    def watch(ended: VisitStep, _: VisitStep, variables: Mapping[str, Any]) -> None:
        for state in {*states_of(visits.generators), *map(state_of, parts_of(variables))} - {None, *at_first}:
            states.setdefault(state, ended.line)

    visits.follow(index, watch)
    return states


def _seeded_to_a_constant(case: Case) -> Problem | None:
    indices = case.some_indices(_SEEDS)
    first, *others = (_states_on_the_way(case, index) for index in indices)
    shared = [line for state, line in first.items() if others and all(state in other for other in others)]
    if len(shared) < 2:  # One for the seed, and one for a draw.
        return None
    message = "Every sample seeds its generator to the same number, so all are augmented alike in every epoch."
    fix = "Seed once, outside the loading, or take the seed from the index and the epoch."
    return Problem(WARNING, message, fix, shared[0], sample=indices[0])


def _is_a_model(value: Any) -> bool:
    return is_a(value, "torch.nn", "Module") and next(value.parameters(), None) is not None


def _takes_one_value(value: Any) -> bool:
    if not callable(value) or isinstance(value, type) or inspect.ismethod(value) or _is_a_model(value):
        return False
    with contextlib.suppress(TypeError, ValueError):
        return bool(inspect.signature(value).bind(None))
    return False


def _spare_transforms(case: Case) -> Iterator[tuple[str, Any, SourceLine | None]]:
    """Those that the dataset holds. If another loader has the same dataset, it may have put its own in their place."""
    stored, _ = case.loader.stored_at(case.indices[0])
    for holder in {id(each): each for each in (case.loader.dataset, stored)}.values():
        for name, value in attributes(holder).items():
            if _takes_one_value(value):
                yield f"The dataset's `{name}`", value, assignment_of(type(holder), name)
    if any(other.samples_in_dataset and other.stored_at(0)[0] is stored for other in case.held.others):
        in_use = {type(value) for value in attributes(stored).values() if not inspect.isroutine(value)}
        for name, value in script.variables():
            if type(value) in in_use and _takes_one_value(value):
                yield f"Another loader shares this dataset and its transforms. `{name}`", value, None


def _is_random_on(case: Case, transform: Any, value: Any) -> bool:
    with contextlib.suppress(Exception):
        results = set()
        for seed in (0, *range(_TRIES)):
            case.visits.seed(seed)
            results.add(checksum_in(transform(copy.deepcopy(value))))
            if seed == 0 and len(results) > 1:  # Something else than chance changes it.
                return False
        return len(results) > 1
    return False


def _never_called(case: Case) -> Problem | None:
    index = case.indices[0]
    inputs: dict[tuple[type, str], Any] = {}
    called: set[int] = set()

    def watch(_: VisitStep, __: VisitStep, variables: Mapping[str, Any]) -> None:
        called.add(id(variables.get("self")))
        for value in filter(is_array, parts_of(variables)):
            inputs.setdefault((type(value), str(getattr(value, "shape", ""))), value)

    case.visits.seed(0)
    before = states_of(case.visits.generators)
    case.visits.follow(case.collated(index), watch)
    if states_of(case.visits.generators) != before:
        return None
    for name, transform, line in islice(_spare_transforms(case), _MOST_TRANSFORMS):
        tried = list(inputs.values())[:_MOST_INPUTS] if id(transform) not in called else []
        if any(_is_random_on(case, transform, value) for value in tried):
            message = f"{name} is random when it is given a sample, but loading never calls it, and no sample varies."
            fix = "Apply it as the sample is loaded. Splits with different transforms each need a dataset of their own."
            return Problem(WARNING, message, fix, line, sample=index)
    return None


def check(case: Case) -> Outcome:
    varies, count = False, 0
    for index in for_at_most(_LOOKING_S, case.some_indices(_SAMPLES)):
        count += 1
        if varies := len(outcomes_under_seeds(case, case.collated(index), _SEEDS)) > 1:
            break
    basis = "samples vary between visits" if varies else f"none of {plural(count, 'sample')} varies with the seed"
    outcome = _discarded(case, varies)
    may_be_fixed = LoaderName.parse(case.loader.name).evaluates or not case.loader.can_be_indexed
    if not (outcome.problems or varies or may_be_fixed):
        problem = _seeded_to_a_constant(case) or _never_called(case)
        outcome = Outcome(basis, [problem]) if problem else outcome
    return outcome._replace(basis=basis) if outcome.was_checked else outcome
