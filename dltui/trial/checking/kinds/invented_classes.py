"""A step blends a map of classes, so that its borders get values that stand for other classes, or for none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy

from dltui.analysis.checking.problem import Outcome, Problem, error_if
from dltui.model.units import plural
from dltui.trial.checking.case import Case
from dltui.trial.checking.following import VisitStep, arrays_in, quick_checksum
from dltui.trial.checking.limits import for_at_most
from dltui.trial.checking.maps import as_map
from dltui.trial.held.fields import Field, fields_of

_FOLLOWED = 16
_LEAST_SAMPLES = 2
_LOOKING_S = 2.0
_MOST_CLASSES = 64
_ON_A_SLOPE = 0.5
_FAR_MORE = 20
_BYTE = 255
_NAMED = 6


class Blend(NamedTuple):
    step: VisitStep
    classes: numpy.ndarray
    """Those that were there before it."""
    is_plain: bool = True
    """False if it brought no new value, and shows only in thin lines of a class that the map holds by right too."""


class Borders(NamedTuple):
    sharp: int
    """Neighbouring pixels whose classes have another class between them in value."""
    lined: int
    """Pixels that lie between a lower and a higher neighbour."""


def _borders(found: numpy.ndarray) -> Borders:
    ranks = numpy.unique(found, return_inverse=True)[1].reshape(found.shape)
    sharp = lined = 0
    for axis in range(found.ndim):
        steps = numpy.moveaxis(numpy.diff(ranks, axis=axis), axis, 0)
        sharp += int((abs(steps) > 1).sum())
        lined += int((steps[1:] * steps[:-1] > 0).sum())
    return Borders(sharp, lined)


def _is_lined(found: numpy.ndarray) -> bool:
    borders = _borders(found)
    return borders.lined >= max(borders.sharp / 2, min(found.shape[-2:]) / 4)


def _is_sharp(found: numpy.ndarray) -> bool:
    borders = _borders(found)
    return borders.sharp >= max(_FAR_MORE * borders.lined, min(found.shape[-2:]) / 4)


def _lie_on_slopes(found: numpy.ndarray, new: numpy.ndarray) -> bool:
    """Whether they lie between a lower and a higher neighbour. A class that is pasted in or renamed forms patches."""
    values = found.astype(numpy.float32)
    between = numpy.zeros(found.shape, dtype=bool)
    for axis in range(found.ndim):
        for reach in (1, 2, 4):
            between |= (numpy.roll(values, reach, axis) - values) * (numpy.roll(values, -reach, axis) - values) < 0
    return bool(between[new].mean() >= _ON_A_SLOPE and new.mean() < _ON_A_SLOPE)


def _blends(found: numpy.ndarray, classes: numpy.ndarray) -> bool:
    is_known = numpy.isin(found, classes)
    new = ~is_known & (found > classes.min()) & (found < classes.max())
    return bool(new.any()) and len(numpy.unique(found[is_known])) >= 2 and _lie_on_slopes(found, new)


class _Maps:
    """Those of one visit, in the order in which they appear."""

    def __init__(self) -> None:
        self.blends: list[Blend] = []
        self._sources: list[numpy.ndarray] = []
        self._sharp: list[numpy.ndarray] = []
        """The classes of those that had no thin lines."""
        self._seen: set[int] = set()

    def watch(self, ended: VisitStep, _: VisitStep, variables: Mapping[str, Any]) -> None:
        for array in arrays_in(variables):
            if array.ndim >= 2 and (checksum := quick_checksum(array)) not in self._seen:
                self._seen.add(checksum)
                if (found := as_map(array)) is not None:
                    self._add(found, ended)

    def _add(self, found: numpy.ndarray, step: VisitStep) -> None:
        values = numpy.unique(found)
        if any(numpy.array_equal(values, each) for each in self._sharp) and _is_lined(found):
            self.blends.append(Blend(step, values, is_plain=False))
        if any(numpy.isin(values, source).all() for source in self._sources):
            return
        known = numpy.unique(numpy.concatenate([*self._sources, values[:0]]))
        if len(known) >= 2 and _blends(found, known):
            self.blends.append(Blend(step, known))
        elif len(values) <= _MOST_CLASSES and not self.blends and _are_classes(values):
            self._sources.append(values)
            if _is_sharp(found):
                self._sharp.append(values)


def _are_classes(values: numpy.ndarray) -> bool:
    """Whole numbers, perhaps divided by 255 as a picture is."""
    scaled = values.astype(float) * _BYTE
    return bool(numpy.allclose(scaled, scaled.round(), atol=1e-3))


def _invented(field: Field, blend: Blend) -> numpy.ndarray | None:
    """The blended values that reach the model. A soft map of two classes is a sound target."""
    if field.array is None or (found := as_map(field.array)) is None:
        return None
    if found.dtype.kind == "f" and len(blend.classes) <= 2:
        return None
    for scaled in (found, numpy.round(found * float(_BYTE), 3), found / _BYTE):
        if _blends(scaled, blend.classes):
            return numpy.setdiff1d(scaled, blend.classes)
    # Once it is rounded, a blend of 0 and 2 is the class 1, which the map may also hold by right.
    if found.dtype.kind in "iu" and len(blend.classes) > 2 and numpy.isin(found, blend.classes).all():
        return blend.classes[1:-1] if _is_lined(found) else None
    return None


def _listed(values: numpy.ndarray) -> str:
    named = ", ".join(f"{each:.4g}" for each in values[:_NAMED].tolist())
    return named if len(values) <= _NAMED else f"{named} and {len(values) - _NAMED:,} more"


def _problem_in(case: Case, index: int) -> Problem | None:
    maps = _Maps()
    fields = fields_of(case.visits.follow(case.collated(index), maps.watch, seed=index)[0])
    arrays = [field for field in fields if field.array is not None and field.array.squeeze().ndim >= 2]
    for blend in maps.blends if len(arrays) >= 2 else ():  # With no picture beside it, a map is the input.
        for field in arrays[::-1]:
            if (invented := _invented(field, blend)) is not None and invented.size:
                assert field.array is not None
                who = f"`{blend.step.call}`" if blend.step.call else "This step"
                message = f"{who} blends the classes {_listed(blend.classes)} of a map, "
                message += f"so that `{field.name}` has {_listed(invented)} along their borders."
                fix = "Resize, rotate and warp a map of classes with nearest-neighbour interpolation."
                return Problem(
                    error_if(blend.is_plain and field.array.dtype.kind in "iu"),
                    message,
                    fix,
                    blend.step.line,
                    field.name,
                    index,
                )
    return None


def check(case: Case) -> Outcome:
    shapes = [column[0][1].shape for column in case.survey.columns.values() if column]
    if case.survey.count and not any(sum(length > 1 for length in shape) >= 2 for shape in shapes):
        return Outcome(f"no field of {case.samples_read} is a map")
    found = []
    for index in for_at_most(_LOOKING_S, case.some_indices(_FOLLOWED), least=_LEAST_SAMPLES):
        found.append(_problem_in(case, index))
        if len(problems := [each for each in found if each]) >= _LEAST_SAMPLES:
            return Outcome(f"each step of {plural(len(found), 'sample')}", problems[:1])
    return Outcome(f"each step of {plural(len(found), 'sample')}")
