"""What a sample of stored arrays is: which arrays are one field, and whether a row or a whole array is meant."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence

from dltui.datasets.arrays import Stored
from dltui.datasets.folders import IMAGE_SUFFIXES, first_few, suffix_of
from dltui.datasets.masks import IMAGE_WORD, MASK_WORD, identity

Fields = dict[str, list[Stored]]
"""The largest comes first."""
MANY = 16
_MOST_CAMERAS = 6
_MOST_ROLES = 8
_PAIRED = 0.8
_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 8
_WIDEST_PICTURE = 4
_ROWS_OF_A_CHUNK, _MOST_COORDINATES = 4096, 4
_NUMBER = re.compile(r"[-_.]?\d+")
_ROLE = re.compile(r"(?i)(?<![a-z])(x|y|outputs?|noisy|clean|left|right)(?![a-z])")


def _is_named_as_image(stored: Stored) -> bool:
    return suffix_of(stored.name) in IMAGE_SUFFIXES


def _by_key(arrays: Sequence[Stored], are_samples: bool) -> list[str]:
    """The arrays' names without those parts that are keys, such as ids or the names of files."""
    below: dict[tuple[str, ...], dict[str, Stored | None]] = {}
    for each in arrays:
        parts = each.name.split("/")
        for depth, part in enumerate(parts):
            below.setdefault(tuple(parts[:depth]), {})[part] = each if depth == len(parts) - 1 else None

    def are_keys(children: dict[str, Stored | None]) -> bool:
        leaves = [each for each in children.values() if each]
        if leaves and all(map(_is_named_as_image, leaves)):
            return True
        if len(children) - len(leaves) >= MANY:
            return True
        if len(leaves) < MANY or len({(each.dtype, len(each.shape)) for each in leaves}) > 2:
            return False
        # The columns of one table have as many rows each.
        differ_in_rows = len({each.shape[:1] for each in leaves}) > 2
        return are_samples or differ_in_rows or (len({each.shape for each in leaves}) == 1 and len(leaves[0].shape) > 1)

    keyed = {parent for parent, children in below.items() if are_keys(children)}
    paths = (each.name.split("/") for each in arrays)
    kept = ([part for depth, part in enumerate(parts) if tuple(parts[:depth]) not in keyed] for parts in paths)
    return ["/".join(parts) or "values" for parts in kept]


def fields_of(arrays: Sequence[Stored], root: str, are_samples: bool = False) -> list[str]:
    """For each array of one file. Numbered files and episodes are parts of one field, and numbered cameras are not."""
    if not (arrays and arrays[0].name):
        stems = (os.path.splitext(os.path.relpath(each.path, root))[0] for each in arrays)
        return [_NUMBER.sub("", stem).strip("/") or "values" for stem in stems]
    joined = [_NUMBER.sub("", each.name, count=1).strip("/") or "values" for each in arrays]
    parts = Counter(joined)
    if len(parts) >= MANY or any(map(_is_named_as_image, arrays)):
        keyed = _by_key(arrays, are_samples)
        if len(set(keyed)) <= len(parts) and len(set(keyed)) < len(arrays):
            return keyed
    are_all_parts = len(set(parts.values())) == 1 and all(_NUMBER.search(each.name) for each in arrays)
    return [
        name if are_all_parts or parts[name] > _MOST_CAMERAS else each.name
        for name, each in zip(joined, arrays, strict=True)
    ]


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


def sample_of(fields: Fields) -> str | None:
    """`row` or `array`, or None where the shapes allow both."""
    arrays = next(iter(fields.values()))
    first, beside = arrays[0], _beside(fields)
    are_many = len(arrays) >= MANY
    axes = len(first.shape)
    if first.encoded:
        return first.encoded
    if _is_named_as_image(first) or not axes:
        return "array"
    if axes > 3:
        return "array" if are_many and max(each.shape[0] for each in arrays) <= max(_CHANNELS) else "row"
    if are_many and any(not each.shape for each in beside):  # one label for each array
        return "array"
    if share_rows(fields):
        may_be_points = are_many and axes == 2 and first.shape[1] <= _MOST_COORDINATES
        return None if may_be_points else "row"
    if _is_picture(first) and are_many:
        return "array"
    if any(_is_picture(each) and len(each.shape) == 3 and each.dtype == "uint8" for each in (first, *beside)):
        return "array" if len(arrays) > 1 or len(fields) > 1 else None
    if _is_picture(first) and len(arrays) > 1:
        return None
    if not are_many:
        are_vectors = len(fields) >= MANY and len({(each.shape, each.dtype) for each in (first, *beside)}) == 1
        return None if are_vectors else "row"
    if axes < 3 and any(each.shape[:1] == first.shape[:1] for each in beside):
        return "row"
    if axes == 1:
        return "array"
    return "row" if first.shape[0] >= _ROWS_OF_A_CHUNK else None


def _has_role(name: str) -> bool:
    return any(word.search(name) for word in (MASK_WORD, IMAGE_WORD, _ROLE))


def _are_classes(firsts: dict[str, Stored]) -> bool:
    """Whether these fields hold the same sort of array, and so are more samples and not parts of one."""
    sorts = {(each.dtype, len(each.shape), _is_picture(each)) for each in firsts.values()}
    return len(sorts) == 1 and not any(map(_has_role, firsts))


def with_classes_joined(fields: Fields) -> Fields:
    """Whole arrays of one sort in one file are all samples, if each field is a lone array or a group of its own."""
    every = [each for arrays in fields.values() for each in arrays]
    if len({each.path for each in every}) > 1 or not _are_classes({name: own[0] for name, own in fields.items()}):
        return fields
    groups = {arrays[0].name.rpartition("/")[0] for arrays in fields.values()}
    if len(every) == len(fields) or len(groups) == len(fields):
        return {first_few(list(fields)): every}
    return fields


def _by_number(name: str) -> tuple[str, str]:
    return _NUMBER.sub("", os.path.splitext(name)[0]).strip("/"), "/".join(re.findall(r"\d+", name))


def _by_top_folder(name: str) -> tuple[str, str]:
    top, _, inner = os.path.dirname(name).partition("/")
    return f"{top}/{_affix(name)}".strip("/"), f"{inner}/{identity(name)}"


def _by_file(name: str) -> tuple[str, str]:
    return os.path.splitext(os.path.basename(name))[0], os.path.dirname(name)


def _affix(name: str) -> str:
    return os.path.splitext(os.path.basename(name))[0].replace(identity(name), "", 1).strip("_.-")


def paired_files(names: Sequence[str], header_of: Callable[[str], Stored]) -> dict[str, list[str]]:
    """For files that are a sample each: by field, the files of each sample in the same order."""
    for role_and_key in (_by_number, _by_top_folder, _by_file):
        roles: dict[str, dict[str, str]] = {}
        for name in names:
            role, key = role_and_key(name)
            roles.setdefault(role or "values", {})[key] = name
            if len(roles) > _MOST_ROLES:
                break
        roles = {role: files for role, files in roles.items() if len(files) > 1}  # a lone `mean.npy` is no field
        if not 1 < len(roles) <= _MOST_ROLES or sum(map(len, roles.values())) < _PAIRED * len(names):
            continue
        keys = sorted(set.intersection(*map(set, roles.values())))
        if len(keys) < _PAIRED * max(map(len, roles.values())):
            continue
        if not _are_classes({role: header_of(files[keys[0]]) for role, files in roles.items()}):
            return {role: [files[key] for key in keys] for role, files in roles.items()}
    return {"values": list(names)}
