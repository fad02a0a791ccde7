"""Stored arrays through a real DataLoader."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from dltui.datasets import transforms
from dltui.datasets.array_files import paired_files
from dltui.datasets.array_layouts import Fields, sample_of, share_rows, with_classes_joined
from dltui.datasets.array_names import MANY
from dltui.datasets.array_sets import ArrayFields, ArrayFiles, Field
from dltui.datasets.array_splits import Part, rows_of_split
from dltui.datasets.arrays import Stored, npy_array, unpacked, unpacked_path
from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Columns
from dltui.datasets.file_words import counted, in_words
from dltui.datasets.folders import first_few
from dltui.datasets.libraries import library
from dltui.datasets.listing import PathList
from dltui.datasets.records import Collator
from dltui.datasets.splits import shared_folder, split_in_words, split_to_read
from dltui.kinds.arrays.fields import Found, as_samples, read_fields
from dltui.kinds.arrays.spec import KIND
from dltui.kinds.files import files_of
from dltui.kinds.image_recipes import compose
from dltui.kinds.records import load_samples
from dltui.workloads import Context, UsageError, Workload

_SMALL_BYTES = 4 << 20
_LEAST_TOKENS = 1 << 14
_MOST_NAMED = 8


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["h5py"]


def _are_many_and_small(chosen: Chosen) -> bool:
    some = filter(os.path.isfile, chosen.paths[:MANY])
    return len(chosen.names) >= MANY and median([0, *map(os.path.getsize, some)]) < _SMALL_BYTES


def _pass_over(names: list[str], context: Context) -> None:
    if names:
        context.describe(passed_over=[first_few(names, _MOST_NAMED)])
    else:
        context.describe(passed_over=[])


def _tell_of_split(part: Part, chosen: Chosen, context: Context) -> None:
    """A split that the user asks for, and that neither the files nor their arrays have, is refused."""
    if part.listed_in:
        context.describe(read=[f"{split_in_words(part.split)} by {part.listed_in}"])
    if not part.split and context.knobs["split"] != "all":
        split_to_read([chosen.split], context.knobs["split"])


def _of_npy_files(chosen: Chosen, context: Context) -> Workload:
    _tell_of_split(Part([]), chosen, context)
    shared = shared_folder(chosen.names)
    root = os.path.join(chosen.root, shared)
    names = [name[len(shared) :] for name in chosen.names]
    try:
        fields = paired_files(names, lambda name: npy_array(os.path.join(root, name)))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot tell which files of {root} belong together, as one is broken: {error}") from None
    if (columns := context.knobs["columns"]) != "all":
        if unknown := [name for name in columns.split("+") if name not in fields]:
            raise UsageError.unknown("column", unknown[0], fields)
        fields = {name: fields[name] for name in columns.split("+")}
    read = {name for own in fields.values() for name in own}
    left = [name for name in names if name not in read]
    context.describe(decoded=[], passed_over=[in_words(left, list(read))] if left else [])
    files = ArrayFiles({field: PathList(root, own) for field, own in fields.items()})
    what = "arrays, each a sample" if len(fields) == 1 else f"samples of {first_few(list(fields))}"
    return load_samples(files, Collator(), context, f"{len(files):,} {what}")


def _of_npz_files(chosen: Chosen, context: Context) -> Workload | None:
    """None unless each file is a sample. The first few files decide."""
    found = read_fields(replace(chosen, names=chosen.names[:MANY]), context)
    fields = found.fields
    parts = next(iter(fields.values()))
    if len({each.path for each in parts}) < len(parts) or any(arrays[0].encoded for arrays in fields.values()):
        return None
    if context.knobs["sample"] == "auto" and share_rows(fields) and sample_of(fields) != "array":
        return None
    names = tuple(dict.fromkeys(each.name for arrays in fields.values() for each in arrays))
    _tell_of_split(found.part, chosen, context)
    _pass_over(found.left, context)
    context.describe(decoded=[])
    files = ArrayFiles({"values": PathList(chosen.root, chosen.names)}, names)
    return load_samples(files, Collator(), context, f"{len(files):,} files, each a sample of {first_few(names)}")


def _mappable(arrays: list[Stored], context: Context) -> list[Stored]:
    folder = context.cache or context.scratch
    if packed := [each for each in arrays if each.is_compressed and not unpacked_path(each, folder).exists()]:
        context.require_room("The unpacked arrays", "choose fewer with --set files=", disk=sum(a.bytes for a in packed))
        context.progress(f"Unpacking {len(packed):,} arrays")
    return [unpacked(each, folder) if each.is_compressed else each for each in arrays]


def _of_tokens(arrays: list[Stored], context: Context) -> Workload:
    length = context.knobs["max_length"]
    tokens = sum(each.shape[0] for each in arrays)
    if not len(field := Field.of_windows(_mappable(arrays, context), length)):
        raise UsageError(f"no file has {length:,} tokens; lower max_length")
    if arrays[0].path.lower().endswith(".bin") and not arrays[0].offset and context.knobs["dtype"] == "auto":
        context.warn(f"A .bin file does not say what it holds. This is a guess: {arrays[0].dtype} tokens.")
    context.describe(decoded=[])
    collator = Collator(Columns(("input_ids",), "input_ids"), max_length=length)
    return load_samples(ArrayFields({"input_ids": field}), collator, context, f"{tokens:,} {arrays[0].dtype} tokens")


def _sample(fields: Fields, context: Context) -> str:
    if (sample := context.knobs["sample"]) == "auto" and (sample := sample_of(fields)) is None:
        name, arrays = next(iter(fields.items()))
        raise UsageError(
            f"a sample may be a whole array of {name}, of shape {list(arrays[0].shape)}, or one of its rows; "
            "choose with --set sample=array or --set sample=row"
        )
    return sample


def _rows_of_split(found: Found, chosen: Chosen, rows: int, context: Context) -> Part | None:
    """The rows of the wanted split. Only a single file's arrays can number all the rows."""
    wanted = context.knobs["split"]
    if wanted == "all" or found.part.split or len(chosen.names) > 1 or not found.every[0].name:
        return None
    part = rows_of_split(found.every, rows, wanted)
    if part and len(part.members) < rows:
        context.describe(passed_over=[counted(rows - len(part.members), "other row")])
    return part


def _of_fields(found: Found, chosen: Chosen, context: Context) -> Workload:
    knobs, stored = context.knobs, found.fields
    sample = _sample(stored, context)
    if sample == "array":
        stored = with_classes_joined(stored)
    fields = as_samples(stored, sample)
    name, leading = next(iter(fields.items()))
    rows = None
    if sample == "row":
        rows = _rows_of_split(found, chosen, len(leading), context)
    _tell_of_split(rows or found.part, chosen, context)
    left = [*(name for name in stored if name not in fields), *found.left]
    _pass_over([name for name in left if not (rows and name == rows.listed_in)], context)
    if any(each.is_compressed for field in fields.values() for each in field.arrays):
        context.describe(read=["unpacked beforehand"])
    for field in fields.values():
        field.arrays = _mappable(list(field.arrays), context)
    context.describe(decoded=[f"images in {name}" for name, field in fields.items() if field.arrays[0].encoded])
    transform = compose(transforms, knobs["transforms"], knobs["image_size"])
    dataset = ArrayFields(fields, transform, rows.members if rows else None)
    shape = leading.arrays[0].shape
    if sample == "row":
        shape = shape[1:]
    if len(shape) > 1:
        context.describe(read=[f"{name} of shape {list(shape)}"])
    detail = f"{len(dataset):,} {'arrays' if sample == 'array' else 'rows'} of {first_few(list(fields), _MOST_NAMED)}"
    return load_samples(dataset, Collator(), context, detail)


def build(context: Context) -> Workload:
    chosen = files_of(context, KIND)
    sample = context.knobs["sample"]
    if chosen.format == "HDF5":
        library("h5py", "HDF5", "hdf5")
    may_be_samples = sample == "array" or (sample == "auto" and _are_many_and_small(chosen))
    if may_be_samples and chosen.format == "npy":
        return _of_npy_files(chosen, context)
    are_several_npz = chosen.format == "npz" and len(chosen.names) > 1
    if may_be_samples and are_several_npz and (workload := _of_npz_files(chosen, context)):
        return workload
    found = read_fields(chosen, context)
    if chosen.format == "token":
        _tell_of_split(found.part, chosen, context)
        return _of_tokens([each for arrays in found.fields.values() for each in arrays], context)
    (_, largest), *others = found.fields.items()
    is_flat = all(len(each.shape) == 1 and each.dtype.kind in "iu" and not each.encoded for each in largest)
    if is_flat and sample == "auto" and min(each.shape[0] for each in largest) >= _LEAST_TOKENS:
        _tell_of_split(found.part, chosen, context)
        _pass_over([*(name for name, _ in others), *found.left], context)
        return _of_tokens(largest, context)
    return _of_fields(found, chosen, context)
