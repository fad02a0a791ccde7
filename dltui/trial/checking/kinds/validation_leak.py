"""Samples of a loader for evaluation are in the training loader too.

They are compared by the dataset and index where they are stored, then by the record that is stored, then by their
contents, and last by what they are made from, which no augmentation changes.
"""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy

from dltui.analysis.checking.problem import Outcome, Problem, error_if
from dltui.frameworks.held import HeldLoader
from dltui.model.loader_names import TEST, TRAINING, VALIDATION, LoaderName
from dltui.model.units import percent
from dltui.probe.job.naming import role_in
from dltui.trial.checking import script
from dltui.trial.checking.case import Case
from dltui.trial.checking.following import Follower, VisitStep, arrays_in
from dltui.trial.checking.limits import NotChecked, for_at_most
from dltui.trial.checking.orders import order_of
from dltui.trial.checking.randomness import outcomes_under_seeds
from dltui.trial.checking.summaries import identity_of, summaries_in, summary_of
from dltui.trial.checking.survey import MOST_SAMPLES, Survey
from dltui.trial.held.fields import Field

_MOST_LOADERS = 3
_MOST_PLACES = 200_000
_EACH_SIDE_S = 1.2
_LEAST_SHARED = 4
_LEAST_SHARE = 0.01
_SURELY = 0.1
_SURELY_BY_ORIGIN = 0.5
"""Some samples may rightly be made from one picture or recording, but not most of those for evaluation."""
_MOSTLY_DISTINCT = 0.9
_LEAST_ORIGIN = 16

Identities = list[tuple[int | None, object]]
"""Each sample's index, with what tells it from others. That is None where nothing does."""


class Leak(NamedTuple):
    shared: list[int | None]
    """Indices in the training's dataset."""
    compared: int
    """Samples of the other loader."""
    how: str
    is_certain: bool


def _overlap(ours: Identities, theirs: Identities, how: str, is_certain: bool) -> Leak:
    """What recurs within a loader, such as a blank, a shared table or a short phrase, recurs between two by chance."""
    counts = [Counter(identity for _, identity in side if identity is not None) for side in (ours, theirs)]
    both = {identity for identity, count in counts[0].items() if count == 1 and counts[1][identity] == 1}
    repeats = [side.total() - len(side) for side in counts]
    if any(repeated > (1 - _MOSTLY_DISTINCT) * side.total() for repeated, side in zip(repeats, counts, strict=True)):
        both = set()
    by_chance = 2 * repeats[0] * len(theirs) / max(len(ours), 1)
    shared = [index for index, identity in ours if identity in both] if len(both) > 2 * by_chance else []
    return Leak(shared, len(theirs), how, is_certain)


def _indices_of(loader: HeldLoader, order: numpy.ndarray | None) -> list[int]:
    """In no order, so that the first few stand for all."""
    if order is not None:
        indices = numpy.unique(order).tolist()
    elif loader.can_be_indexed and loader.shuffles is not None:
        indices = range(loader.samples_in_dataset or 0)
    else:
        return []
    return random.Random(0).sample(indices, min(len(indices), _MOST_PLACES))


def _places(loader: HeldLoader, indices: list[int]) -> Identities:
    stored = ((index, loader.stored_at(index)) for index in for_at_most(_EACH_SIDE_S, indices))
    return list({(id(dataset), at): (index, (id(dataset), at)) for index, (dataset, at) in stored}.values())


def _content(loader: HeldLoader, index: int) -> object:
    return identity_of(summaries_in(loader.sample(index)))


def _record(loader: HeldLoader, index: int) -> object:
    """For a sample that is handed out as the very object that is stored. Its address then stays its own."""
    sample = loader.sample(index)
    if sample is not loader.sample(index) or (content := identity_of(summaries_in(sample))) is None:
        return None
    return id(sample), content


def _shared_records(ours: Identities, theirs: Identities) -> Leak:
    """Oversampling repeats records in the training. Loaders that both draw on a small table share most of it."""
    indices = {record: index for index, record in ours if record is not None}
    records = dict.fromkeys(record for _, record in theirs if record is not None)
    shared = [indices[record] for record in records if record in indices]
    is_by_chance = len(records) < _MOSTLY_DISTINCT * len(theirs) or 2 * len(shared) > len(indices)
    return Leak([] if is_by_chance else shared, len(theirs), "they are the same stored records", True)


class _Found(BaseException):
    """It ends a visit, and no `except Exception` of a dataset may catch it."""


def _origin(loader: HeldLoader, index: int) -> object:
    """The first array of some variety that a visit sees, and that is not as large as a whole table."""
    size = len(loader.stored_at(index)[0])

    def watch(_: VisitStep, __: VisitStep, variables: Mapping[str, Any]) -> None:
        for array in arrays_in(variables):
            is_a_sample = array.size >= _LEAST_ORIGIN and len(array) != size
            if is_a_sample and (summary := summary_of(Field("", "", array))) and summary.is_telling:
                raise _Found(summary.checksum)

    try:
        Follower(watch).follow(partial(loader.sample, index))
    except _Found as found:
        return found.args[0]
    return None


def _read(loader: HeldLoader, indices: list[int], identify: Callable[[HeldLoader, int], object]) -> Identities:
    return [(index, identify(loader, index)) for index in for_at_most(_EACH_SIDE_S, indices[: 4 * MOST_SAMPLES])]


def _delivered(survey: Survey) -> Identities:
    return [(row.index, identity_of(row.fields)) for row in survey.rows]


class _Comparison:
    def __init__(self, case: Case) -> None:
        self._case = case
        order = numpy.concatenate([each.indices for each in case.orders]) if case.orders else None
        self._indices = _indices_of(case.loader, order)
        self._ours = cache(partial(_read, case.loader, self._indices))

    def with_loader(self, other: HeldLoader) -> Leak:
        case, order = self._case, None
        with contextlib.suppress(NotChecked):
            order = order_of(other, 0).indices
        if not (self._indices and (indices := _indices_of(other, order))):
            return self._of_streams(other)
        ours, theirs = _places(case.loader, self._indices), _places(other, indices)
        found = _overlap(ours, theirs, "they are the same indices of the same dataset", True)
        if found.shared or case.loader.stored_at(self._indices[0])[0] is other.stored_at(indices[0])[0]:
            return found
        if _record(other, indices[0]) is not None:
            found = _shared_records(self._ours(_record), _read(other, indices, _record))
            if len(found.shared) >= _LEAST_SHARED:
                return found
        if len(outcomes_under_seeds(case, self._indices[0], 3)) > 1:
            theirs = _read(other, indices, _origin)
            return _overlap(self._ours(_origin), theirs, "their data is equal before it is augmented", False)
        return _overlap(self._ours(_content), _read(other, indices, _content), "their contents are equal", True)

    def _of_streams(self, other: HeldLoader) -> Leak:
        if self._case.held.world_size > 1:
            raise NotChecked("reading a second stream could leave the other ranks waiting")
        survey = Survey()
        survey.read_epoch(other, 0, _EACH_SIDE_S, 2 * _EACH_SIDE_S, MOST_SAMPLES)
        return _overlap(_delivered(self._case.survey), _delivered(survey), "their contents are equal", True)


def _name_of(loader: HeldLoader) -> str:
    """The name of a loader for evaluation. It takes its role from its variable if the line that made it gave none."""
    name = LoaderName.parse(loader.name)
    if name.evaluates:
        return loader.name
    return str(name._replace(label=role_in(script.names_of(loader)) or name.label))


def _problem(other: HeldLoader, found: Leak) -> Problem | None:
    share = len(found.shared) / max(found.compared, 1)
    if len(found.shared) < _LEAST_SHARED or share < _LEAST_SHARE:
        return None
    message = f"{len(found.shared):,} of {found.compared:,} samples ({percent(share)}) of the loader {_name_of(other)} "
    message += f"are in the training loader too: {found.how}."
    fix = "Split the data once, and give each loader its own part."
    is_certain = share >= (_SURELY if found.is_certain else _SURELY_BY_ORIGIN)
    return Problem(error_if(is_certain), message, fix, sample=found.shared[0])


def _evaluates(loader: HeldLoader) -> bool:
    """A loader that scores the training data on purpose is the same but for its name, so only the name can tell."""
    names = script.names_of(loader)
    if any(TRAINING in name.lower() for name in names):
        return False
    return LoaderName.parse(loader.name).evaluates or role_in(names) in (VALIDATION, TEST)


def check(case: Case) -> Outcome:
    if LoaderName.parse(case.loader.name).evaluates:
        return Outcome.unchecked("the loader that is checked is itself for evaluation")
    others = [each for each in case.held.others if _evaluates(each)][:_MOST_LOADERS]
    if not others:
        return Outcome.unchecked("the script had made no loader that is known to be for validation or a test")
    comparison, compared = _Comparison(case), 0
    for other in others:
        found = comparison.with_loader(other)
        compared += found.compared
        if problem := _problem(other, found):
            return Outcome(f"{compared:,} samples for evaluation", [problem])
    return Outcome(f"{compared:,} samples for evaluation")
