"""What can only be told from whole batches, and so is counted as they pass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy

from dltui.frameworks.held import HeldBatch
from dltui.probe.measure.tokens import Tokens, are_beside_images, tokens_in
from dltui.trial.checking.survey import IN_THE_CHECK
from dltui.trial.held.fields import Field

_AXES_OF_SEQUENCES = 3


def _tokens_among(fields: list[Field]) -> Tokens | None:
    """Of tokens that have no name, if no picture and nothing longer lies beside them to set the step's time."""
    arrays = [field.array for field in fields if field.array is not None]
    if any(each.ndim > _AXES_OF_SEQUENCES for each in arrays):
        return None
    longest = max((length for each in arrays for length in each.shape[1:]), default=0)
    return next(filter(None, (tokens_in(each) for each in arrays if each.shape[1:] == (longest,))), None)


class PaddingTally:
    def __init__(self) -> None:
        self.batches = 0
        self.real = self.needed = self.slots = 0.0

    def add(self, batch: HeldBatch, fields: list[Field]) -> None:
        """Batches that no sampler has put together would say nothing of one that groups rows by length."""
        tokens = None if batch.worker == IN_THE_CHECK else tokens_in(batch.value) or _tokens_among(fields)
        if tokens and not are_beside_images(batch.value, tokens):
            self.batches += 1
            self.real += tokens.real
            self.needed += tokens.needed
            self.slots += tokens.slots


@dataclass
class NonFinite:
    """In one field, with nothing beside it that marks those places."""

    value: str
    indices: tuple[int, ...]
    """Its first sample, or all those of its first batch if the rows are not the samples."""
    is_the_largest_field: bool
    rows: int = 0


def _hides_the_future(bad: numpy.ndarray) -> bool:
    side = bad.shape[-1]
    first_table = bad.reshape(-1, side)[:side]
    return bool(first_table[numpy.triu_indices(side, k=1)].all())


def _is_additive_mask(array: numpy.ndarray, bad: numpy.ndarray) -> bool:
    """Such as 0 and -inf, or a table of biases between positions."""
    if not numpy.isneginf(array[bad]).all():
        return False
    rest = array[~bad]
    is_square = array.ndim >= 2 and array.shape[-1] == array.shape[-2]
    return bool((is_square and _hides_the_future(bad)) or (rest.size and rest.min() == rest.max()))


def _is_masked_by(bad: numpy.ndarray, mask: numpy.ndarray) -> bool:
    """Whether a field of two values has one of them wherever the bad ones lie, and mostly only there."""
    if mask.ndim > bad.ndim:
        mask = mask.squeeze()
    if mask.ndim > bad.ndim or not mask.size or ((mask != 0) & (mask != 1)).any():
        return False
    missing_axes = (1,) * (bad.ndim - mask.ndim)
    for shape in (mask.shape + missing_axes, mask.shape[:1] + missing_axes + mask.shape[1:]):
        if all(length in (1, whole) for length, whole in zip(shape, bad.shape, strict=True)):
            marks = numpy.broadcast_to(mask.reshape(shape), bad.shape)
            mark = marks[bad][0]
            covered = marks == mark
            is_exact = covered.sum() == bad.sum()
            # A class label of 0 or 1 has one value in a single bad sample too.
            if covered[bad].all() and (is_exact or (mask.size > len(mask) and not covered.all())):
                return True
    return False


def _is_padding_by(bad: numpy.ndarray, lengths: numpy.ndarray) -> bool:
    if bad.ndim < 2 or lengths.shape != bad.shape[:1] or lengths.dtype.kind not in "iu":
        return False
    along = (numpy.moveaxis(bad, axis, 1).reshape(len(bad), bad.shape[axis], -1) for axis in range(1, bad.ndim))
    return any(((~each.any(axis=2)).sum(axis=1) == lengths).all() for each in along)


def _is_marked(bad: numpy.ndarray, beside: list[numpy.ndarray]) -> bool:
    return any(_is_masked_by(bad, each) or _is_padding_by(bad, each) for each in beside)


class NonFiniteTally:
    def __init__(self) -> None:
        self.fields: dict[str, NonFinite] = {}

    def add(self, batch: HeldBatch, fields: list[Field]) -> None:
        arrays = {field.name: field.array for field in fields if field.array is not None}
        for name, array in arrays.items():
            if array.dtype.kind not in "fc" or not (bad := ~numpy.isfinite(array)).any():
                continue
            beside = [each for each in arrays.values() if each is not array]
            is_the_largest = array is max(arrays.values(), key=numpy.size)
            if (array.dtype.kind == "f" and beside and _is_additive_mask(array, bad)) or _is_marked(bad, beside):
                continue
            rows = numpy.flatnonzero(bad.reshape(len(numpy.atleast_1d(bad)), -1).any(axis=1))
            indices = batch.indices or ()
            if (len(indices),) == array.shape[:1]:
                indices = (indices[rows[0]],)
            value = str(array[bad][0]).replace("nan", "NaN")
            self.fields.setdefault(name, NonFinite(value, indices, is_the_largest)).rows += len(rows)
