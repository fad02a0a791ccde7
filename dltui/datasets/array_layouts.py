"""Whether a sample of stored arrays is a row or a whole array, by their shapes.

A whole array is a sample in a folder of 16 or more small `.npy` files, in as many small `.npz` files whose arrays do
not share their rows, and in an HDF5 file that has many pictures or vectors under names of their own.
"""

from __future__ import annotations

import re

from dltui.datasets.array_names import MANY, is_named_as_image
from dltui.datasets.arrays import Stored
from dltui.datasets.folders import first_few
from dltui.datasets.masks import IMAGE_WORD, MASK_WORD

Fields = dict[str, list[Stored]]
"""The largest comes first."""
_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 8
_WIDEST_PICTURE = 4
_ROWS_OF_A_CHUNK = 4096
_MOST_COORDINATES = 4
_ROLE = re.compile(r"(?i)(?<![a-z])(x|y|outputs?|noisy|clean|left|right)(?![a-z])")


def _is_picture(stored: Stored) -> bool:
    shape = stored.shape
    if len(shape) == 2:
        is_likely = shape[0] == shape[1] or (stored.dtype == "uint8" and max(shape) <= _WIDEST_PICTURE * min(shape))
        return is_likely and min(shape) >= _LEAST_SIDE
    if len(shape) != 3:
        return False
    has_channels_last = shape[2] in _CHANNELS and min(shape[:2]) >= _LEAST_SIDE
    return has_channels_last or (shape[0] in _CHANNELS and min(shape[1:]) >= _LEAST_SIDE)


def _beside(fields: Fields) -> list[Stored]:
    """The first array of each other field that has as many arrays as the largest."""
    leading, *others = fields.values()
    return [arrays[0] for arrays in others if len(arrays) == len(leading)]


def share_rows(fields: Fields) -> bool:
    """Whether another field has as many rows of another shape, as labels have. A mask has the same width too."""
    shape = next(iter(fields.values()))[0].shape
    return any(each.shape[:1] == shape[:1] and each.shape[1:2] != shape[1:2] for each in _beside(fields))


def _has_colour_picture(arrays: list[Stored]) -> bool:
    return any(_is_picture(each) and len(each.shape) == 3 and each.dtype == "uint8" for each in arrays)


def _sample_of_few(fields: Fields) -> str | None:
    """A few arrays are stacks of samples, unless they look like pictures or like many vectors."""
    arrays = next(iter(fields.values()))
    first, beside = arrays[0], _beside(fields)
    if len(first.shape) > 3 or share_rows(fields):
        return "row"
    if _has_colour_picture([first, *beside]):
        if len(arrays) > 1 or len(fields) > 1:
            return "array"
        return None
    may_be_pictures = _is_picture(first) and len(arrays) > 1
    may_be_vectors = len(fields) >= MANY and len({(each.shape, each.dtype) for each in (first, *beside)}) == 1
    if may_be_pictures or may_be_vectors:
        return None
    return "row"


def _sample_of_many(fields: Fields) -> str | None:
    """Many arrays are samples, or else episodes and chunks."""
    arrays = next(iter(fields.values()))
    first, beside = arrays[0], _beside(fields)
    axes = len(first.shape)
    if axes > 3:
        starts_with_channels = max(each.shape[0] for each in arrays) <= max(_CHANNELS)
        if starts_with_channels:
            return "array"
        return "row"
    has_one_label_each = any(not each.shape for each in beside)
    if has_one_label_each:
        return "array"
    if share_rows(fields):
        may_be_points = axes == 2 and first.shape[1] <= _MOST_COORDINATES
        if may_be_points:
            return None
        return "row"
    if _is_picture(first) or _has_colour_picture(beside):
        return "array"
    are_episodes = axes < 3 and any(each.shape[:1] == first.shape[:1] for each in beside)
    if are_episodes:
        return "row"
    if axes == 1:
        return "array"
    if first.shape[0] >= _ROWS_OF_A_CHUNK:
        return "row"
    return None


def sample_of(fields: Fields) -> str | None:
    """`row` or `array`, or None where the shapes allow both. The largest field decides."""
    arrays = next(iter(fields.values()))
    if arrays[0].encoded:
        return arrays[0].encoded
    if is_named_as_image(arrays[0]) or not arrays[0].shape:
        return "array"
    if len(arrays) >= MANY:
        return _sample_of_many(fields)
    return _sample_of_few(fields)


def _has_role(name: str) -> bool:
    return any(word.search(name) for word in (MASK_WORD, IMAGE_WORD, _ROLE))


def are_classes(firsts: dict[str, Stored]) -> bool:
    """Whether these fields hold the same sort of array, and so are more samples and not parts of one."""
    sorts = {(each.dtype, len(each.shape), _is_picture(each)) for each in firsts.values()}
    return len(sorts) == 1 and not any(map(_has_role, firsts))


def with_classes_joined(fields: Fields) -> Fields:
    """Whole arrays of one sort in one file are all samples, if each field is a lone array or a group of its own."""
    every = [each for arrays in fields.values() for each in arrays]
    if len({each.path for each in every}) > 1 or not are_classes({name: own[0] for name, own in fields.items()}):
        return fields
    groups = {arrays[0].name.rpartition("/")[0] for arrays in fields.values()}
    if len(every) == len(fields) or len(groups) == len(fields):
        return {first_few(list(fields)): every}
    return fields
