"""Which stored arrays are parts of one field, by their names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from dltui.datasets.arrays import Stored
from dltui.datasets.folders import IMAGE_SUFFIXES, suffix_of

MANY = 16
NUMBER = re.compile(r"[-_.]?\d+")
_MOST_CAMERAS = 6
_Children = dict[str, Stored | None]
"""What a group holds, by name. None stands for a group."""


def is_named_as_image(stored: Stored) -> bool:
    return suffix_of(stored.name) in IMAGE_SUFFIXES


def _are_keys(children: _Children, are_samples: bool) -> bool:
    """Whether the names in a group tell samples apart, and not fields."""
    arrays = [each for each in children.values() if each]
    if arrays and all(map(is_named_as_image, arrays)):
        return True
    if len(children) - len(arrays) >= MANY:
        return True
    are_of_mixed_sorts = len({(each.dtype, len(each.shape)) for each in arrays}) > 2
    if len(arrays) < MANY or are_of_mixed_sorts:
        return False
    # The columns of one table have as many rows each, and are flat.
    differ_in_rows = len({each.shape[:1] for each in arrays}) > 2
    are_like_matrices = len({each.shape for each in arrays}) == 1 and len(arrays[0].shape) > 1
    return are_samples or differ_in_rows or are_like_matrices


def _without_keys(arrays: Sequence[Stored], are_samples: bool) -> list[str]:
    """The arrays' names without those parts that are keys, such as ids or the names of files."""
    groups: dict[tuple[str, ...], _Children] = {}
    for each in arrays:
        parts = each.name.split("/")
        for depth, part in enumerate(parts):
            groups.setdefault(tuple(parts[:depth]), {})[part] = each if depth == len(parts) - 1 else None
    keyed = {group for group, children in groups.items() if _are_keys(children, are_samples)}
    paths = (each.name.split("/") for each in arrays)
    kept = ([part for depth, part in enumerate(parts) if tuple(parts[:depth]) not in keyed] for parts in paths)
    return ["/".join(parts) or "values" for parts in kept]


def fields_of(arrays: Sequence[Stored], root: str, are_samples: bool = False) -> list[str]:
    """For each array of one file. Numbered files and episodes are parts of one field, and numbered cameras are not."""
    if not (arrays and arrays[0].name):
        stems = (os.path.splitext(os.path.relpath(each.path, root))[0] for each in arrays)
        return [NUMBER.sub("", stem).strip("/") or "values" for stem in stems]
    joined = [NUMBER.sub("", each.name, count=1).strip("/") or "values" for each in arrays]
    parts = Counter(joined)
    if len(parts) >= MANY or any(map(is_named_as_image, arrays)):
        keyed = _without_keys(arrays, are_samples)
        if len(set(keyed)) <= len(parts) and len(set(keyed)) < len(arrays):
            return keyed
    are_all_parts = len(set(parts.values())) == 1 and all(NUMBER.search(each.name) for each in arrays)
    return [
        name if are_all_parts or parts[name] > _MOST_CAMERAS else each.name
        for name, each in zip(joined, arrays, strict=True)
    ]
