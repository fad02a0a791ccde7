"""From a source's files to the fields that are read."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from dltui.datasets.array_layouts import Fields
from dltui.datasets.array_names import fields_of
from dltui.datasets.array_sets import Field
from dltui.datasets.array_splits import Part, arrays_of_split, bytes_of_arrays
from dltui.datasets.arrays import Stored, hdf5_arrays, marked_if_images, npy_array, npz_arrays
from dltui.datasets.choosing import Chosen
from dltui.datasets.folders import first_few
from dltui.datasets.one_table import is_clearly_larger
from dltui.datasets.token_files import token_array
from dltui.workloads import Context, UsageError, note_failure


def _arrays_in(path: str, form: str, dtype: str, is_first: bool) -> list[Stored]:
    if form == "HDF5":
        return hdf5_arrays(path)
    if form == "npz":
        return npz_arrays(path)
    if form == "npy":
        return [npy_array(path)]
    return [token_array(path, dtype, is_first)]


class Found(NamedTuple):
    fields: Fields
    left: list[str]
    """The names of the arrays that are of another split or hold no numbers."""
    part: Part
    """What the last file has of the split."""
    every: list[Stored]
    """All of the last file's arrays."""


def _left_out(every: Sequence[Stored], kept: set[str]) -> Iterator[str]:
    """A group that has several arrays, and none that is kept, is named in their place."""
    in_use = {str(group) for name in kept for group in PurePosixPath(name).parents} | {"."}
    paths = [PurePosixPath(each.name) for each in every if each.name and each.name not in kept]
    by_group: dict[PurePosixPath, list[PurePosixPath]] = {}
    for path in paths:
        unused = [group for group in path.parents if str(group) not in in_use]
        by_group.setdefault(unused[-1] if unused else path, []).append(path)
    for group, own in by_group.items():
        yield f"{group}/" if len(own) > 1 else str(own[0])


def read_fields(chosen: Chosen, context: Context) -> Found:
    part, every = Part([]), []
    fields: Fields = {}
    left: dict[str, None] = {}
    knobs, problems = context.knobs, []
    for number, path in enumerate(chosen.paths):
        context.progress(f"Reading headers: {number:,} of {len(chosen.names):,} files")
        try:
            every = _arrays_in(path, chosen.format, knobs["dtype"], is_first=not fields)
        except UsageError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            note_failure("read", error, path=path)
            problems.append(f": {path}: {error}")
            continue
        part = arrays_of_split(every, knobs["split"])
        arrays = [each for each in part.members if each.bytes]
        kept = {each.name for each in arrays}
        left |= dict.fromkeys(_left_out(every, kept | {part.listed_in}))
        for name, stored in zip(fields_of(arrays, chosen.root, knobs["sample"] == "array"), arrays, strict=True):
            fields.setdefault(name, []).append(stored)
    fields = {name: marked_if_images(arrays) for name, arrays in fields.items()}
    readable = {name: arrays for name, arrays in fields.items() if arrays[0].encoded or arrays[0].holds_numbers}
    if not readable:
        raise UsageError(f"{context.source} holds no array of numbers{''.join(problems[:1])}")
    if knobs["columns"] != "all":
        if unknown := [name for name in knobs["columns"].split("+") if name not in readable]:
            raise UsageError.unknown("column", unknown[0], readable)
        readable = {name: readable[name] for name in knobs["columns"].split("+")}
    by_size = sorted(readable.items(), key=lambda field: (not field[1][0].encoded, -bytes_of_arrays(field[1])))
    return Found(dict(by_size), [*(name for name in fields if name not in readable), *left], part, every)


def as_samples(fields: Fields, sample: str) -> dict[str, Field]:
    """Those with as many samples as the largest. A single array may hold a label for each of many whole ones."""
    found = {}
    leading = next(iter(fields.values()))
    for name, arrays in fields.items():
        has_rows = all(each.shape for each in arrays)
        are_labels = len(arrays) == 1 < len(leading) and arrays[0].shape[:1] == (len(leading),)
        if sample == "array" and not are_labels:
            found[name] = Field.of_wholes(arrays)
        elif has_rows:
            found[name] = Field.of_rows(arrays)
    if not found:
        raise UsageError("single values have no rows; use --set sample=array")
    groups: dict[int, list[str]] = {}
    for name, field in found.items():
        groups.setdefault(len(field), []).append(name)
    first, *others = groups.values()
    amount = sum(bytes_of_arrays(fields[name]) for name in first)
    rivals = [
        names for names in others if not is_clearly_larger(amount, sum(bytes_of_arrays(fields[each]) for each in names))
    ]
    if rivals and not leading[0].encoded:
        options = first_few([f"--set {shlex.quote('columns=' + '+'.join(names))}" for names in (first, *rivals)])
        raise UsageError(f"these arrays differ in their numbers of samples; choose some: {options}")
    return {name: found[name] for name in first}
