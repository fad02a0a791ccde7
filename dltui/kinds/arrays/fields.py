"""From a source's files to the fields that are read."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from dltui.datasets.array_layouts import Fields, fields_of
from dltui.datasets.array_sets import Field
from dltui.datasets.arrays import Stored, hdf5_arrays, npy_array, npz_arrays, with_encoding
from dltui.datasets.choosing import Chosen, is_clearly_larger
from dltui.datasets.folders import first_few
from dltui.datasets.splits import OUTWEIGHS_INDICES, TRAINING, by_split, split_to_read
from dltui.datasets.token_files import token_array
from dltui.workloads import Context, UsageError, note_failure


def _arrays_in(path: str, form: str, dtype: str, is_first: bool) -> list[Stored]:
    if form == "HDF5":
        return hdf5_arrays(path)
    if form == "npz":
        return npz_arrays(path)
    return [npy_array(path) if form == "npy" else token_array(path, dtype, is_first)]


def _of_the_split(arrays: list[Stored], wanted: str) -> list[Stored]:
    """Such as `x_train` of `x_train` and `x_test`."""
    if wanted == "all" or not (arrays and arrays[0].name):
        return arrays
    splits = by_split([each.name for each in arrays], may_be_classes=False)
    if splits.keys() == {""}:
        return arrays
    if wanted == "auto" and "" in splits:
        unsplit = set(splits[""])
        rest = [each for each in arrays if each.name in unsplit]
        if _bytes(rest) >= OUTWEIGHS_INDICES * (_bytes(arrays) - _bytes(rest)):
            return rest if TRAINING in splits else arrays
        if splits.keys() == {"", "validation"}:  # an array called `valid` flags the samples
            return arrays
    names = set(splits[split_to_read(splits, wanted)])
    return [each for each in arrays if each.name in names]


def read_fields(chosen: Chosen, context: Context) -> tuple[Fields, list[str]]:
    """The fields, and the names of the arrays that are of another split or hold no numbers."""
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
        arrays = [each for each in _of_the_split(every, knobs["split"]) if each.bytes]
        kept = {each.name for each in arrays}
        left |= dict.fromkeys(each.name for each in every if each.name and each.name not in kept)
        for name, stored in zip(fields_of(arrays, chosen.root, knobs["sample"] == "array"), arrays, strict=True):
            fields.setdefault(name, []).append(stored)
    fields = {name: with_encoding(arrays) for name, arrays in fields.items()}
    readable = {name: arrays for name, arrays in fields.items() if arrays[0].encoded or arrays[0].holds_numbers}
    if not readable:
        raise UsageError(f"{context.source} holds no array of numbers{''.join(problems[:1])}")
    if knobs["columns"] != "all":
        if unknown := [name for name in knobs["columns"].split("+") if name not in readable]:
            raise UsageError.unknown("column", unknown[0], readable)
        readable = {name: readable[name] for name in knobs["columns"].split("+")}
    by_size = sorted(readable.items(), key=lambda field: (not field[1][0].encoded, -_bytes(field[1])))
    return dict(by_size), [*(name for name in fields if name not in readable), *left]


def _bytes(arrays: Sequence[Stored]) -> int:
    return sum(each.bytes for each in arrays)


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
    amount = sum(_bytes(fields[name]) for name in first)
    rivals = [names for names in others if not is_clearly_larger(amount, sum(_bytes(fields[each]) for each in names))]
    if rivals and not leading[0].encoded:
        options = first_few([f"--set {shlex.quote('columns=' + '+'.join(names))}" for names in (first, *rivals)])
        raise UsageError(f"these arrays differ in their numbers of samples; choose some: {options}")
    return {name: found[name] for name in first}
