"""What is kept of a field's values: a checksum and a few figures."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy

from dltui.trial.held.fields import Field, fields_of

_MOST_COUNTED = 512
_TELLING_VARIETY = 8
_TELLING_FRACTIONS = 3
_TELLING_TEXT = 24
_PATH = re.compile(r"\S+\.\w{2,4}")
_LONGEST_PATH = 1000


class FieldSummary(NamedTuple):
    checksum: int
    shape: tuple[int, ...]
    family: str
    """One of `whole`, `float` and `text`."""
    variety: int
    """How many different values a few hundred of them have. Of a text, its length."""
    low: float = 0
    high: float = 0
    is_a_path: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_scalar(self) -> bool:
        return self.size == 1 and self.family != "text"

    @property
    def is_flat(self) -> bool:
        return self.family != "text" and self.size > 0 and self.low == self.high

    @property
    def is_telling(self) -> bool:
        """Whether two samples would hardly have these values by chance."""
        least = {"text": _TELLING_TEXT, "float": _TELLING_FRACTIONS, "whole": _TELLING_VARIETY}
        return self.variety >= least[self.family]


def spread_over(array: numpy.ndarray, most: int) -> numpy.ndarray:
    """An odd stride, so that the values do not all lie in one column."""
    if array.size <= most:
        return array.ravel()
    return array.flat[:: array.size // most | 1]


def checksum_of(array: numpy.ndarray) -> int:
    return zlib.crc32(numpy.ascontiguousarray(array).data, zlib.crc32(repr(array.shape).encode()))


def _without_padding(array: numpy.ndarray) -> numpy.ndarray:
    """A row of tokens then has one checksum in batches of any width."""
    if array.ndim != 1 or array.size < _TELLING_VARIETY or array[-1] != array[-2]:
        return array
    others = numpy.flatnonzero(array != array[-1])
    return array[: others[-1] + 1] if others.size else array[:1]


def summary_of(field: Field) -> FieldSummary | None:
    if field.texts is not None:
        text = repr(field.texts).encode()
        is_a_path = isinstance(field.texts[0], str) and bool(_PATH.fullmatch(field.texts[0][:_LONGEST_PATH]))
        return FieldSummary(
            zlib.crc32(text), (len(field.texts),), "text", sum(map(len, field.texts)), is_a_path=is_a_path
        )
    if (array := field.array) is None:
        return None
    is_whole = array.dtype.kind in "biu"
    family = "whole" if is_whole else "float"
    if not array.size:
        return FieldSummary(0, array.shape, family, 0)
    checksum = checksum_of(_without_padding(array) if is_whole else array)
    if array.dtype.kind == "c":
        array = numpy.abs(array)
    variety = len(set(spread_over(array, _MOST_COUNTED).tolist()))
    return FieldSummary(checksum, array.shape, family, variety, float(array.min()), float(array.max()))


def summaries_of(fields: Iterable[Field]) -> dict[str, FieldSummary]:
    return {field.name: summary for field in fields if (summary := summary_of(field))}


def summaries_in(value: Any) -> dict[str, FieldSummary]:
    return summaries_of(fields_of(value))


def checksum_of_all(fields: dict[str, FieldSummary]) -> int:
    return zlib.crc32(repr([each.checksum for each in fields.values()]).encode())


def identity_of(fields: dict[str, FieldSummary]) -> int | None:
    """Of a sample's contents, less the single numbers, which may be its index. None if it could be equal by chance."""
    if not any(each.is_telling for each in fields.values()):
        return None
    return checksum_of_all({name: each for name, each in fields.items() if not each.is_scalar})
