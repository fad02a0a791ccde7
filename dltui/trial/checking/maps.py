"""Telling a map of classes, such as a segmentation mask, by its values: it is made of patches."""

from __future__ import annotations

import numpy

_LEAST_SIDE = 8
_PATCHY = 0.5
_MOST_VALUES = 1 << 22


def as_map(array: numpy.ndarray) -> numpy.ndarray | None:
    """With two or three axes. A picture in colour is none."""
    array = array.squeeze()
    if array.ndim not in (2, 3) or min(array.shape[-2:]) < _LEAST_SIDE or array.dtype.kind == "c":
        return None
    if array.size > _MOST_VALUES or (array.ndim == 3 and len(array) == 3):
        return None
    return array if (array[..., 1:] == array[..., :-1]).mean() >= _PATCHY else None


def classes_of(array: numpy.ndarray) -> numpy.ndarray | None:
    found = as_map(array)
    return None if found is None else numpy.unique(found)
