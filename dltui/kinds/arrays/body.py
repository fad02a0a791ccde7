"""Stored arrays through a real DataLoader."""

from __future__ import annotations

import os
from collections.abc import Mapping
from statistics import median

from dltui.datasets.array_sets import ArrayFields, Field, NpyFiles, fields_of
from dltui.datasets.arrays import Stored, hdf5_arrays, npy_array, token_array
from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Columns
from dltui.datasets.folders import first_few
from dltui.datasets.libraries import library
from dltui.datasets.listing import PathList
from dltui.datasets.records import Collator
from dltui.kinds.files import files_of
from dltui.kinds.records import load_samples
from dltui.workloads import Context, UsageError, Workload, note_failure

_MANY_FILES, _SMALL_BYTES = 16, 4 << 20
_LEAST_TOKENS = 1 << 14


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return ["h5py"]


def _is_one_file_a_sample(chosen: Chosen, sample: str) -> bool:
    if chosen.format != "npy" or sample != "auto":
        return chosen.format == "npy" and sample == "array"
    some = filter(os.path.isfile, chosen.paths[:_MANY_FILES])
    return len(chosen.names) >= _MANY_FILES and median([0, *map(os.path.getsize, some)]) < _SMALL_BYTES


def _by_field(chosen: Chosen, context: Context) -> dict[str, list[Stored]]:
    """The largest first."""
    fields: dict[str, list[Stored]] = {}
    problems = []
    for number, path in enumerate(chosen.paths):
        context.progress(f"Reading headers: {number:,} of {len(chosen.names):,} files")
        try:
            if chosen.format == "HDF5":
                arrays = list(hdf5_arrays(path))
            else:
                arrays = [npy_array(path) if chosen.format == "npy" else token_array(path, context.knobs["dtype"])]
        except (OSError, ValueError, RuntimeError) as error:
            note_failure("read", error, path=path)
            problems.append(f": {path}: {error}")
            continue
        arrays = [each for each in arrays if each.shape and each.bytes]
        for name, stored in zip(fields_of(arrays, chosen.root), arrays, strict=True):
            fields.setdefault(name, []).append(stored)
    if not fields:
        raise UsageError(f"{context.source} holds no array of numbers{''.join(problems[:1])}")
    return dict(sorted(fields.items(), key=lambda field: -sum(each.bytes for each in field[1])))


def _of_tokens(arrays: list[Stored], context: Context) -> Workload:
    length, tokens = context.knobs["max_length"], sum(each.shape[0] for each in arrays)
    if not len(field := Field.of_windows(arrays, length)):
        raise UsageError(f"no file has {length:,} tokens; lower max_length")
    if arrays[0].path.lower().endswith(".bin") and not arrays[0].offset and context.knobs["dtype"] == "auto":
        context.warn(f"A .bin file does not say what it holds. This is a guess: {arrays[0].dtype} tokens.")
    collator = Collator(Columns(("input_ids",), "input_ids"), max_length=length)
    return load_samples(ArrayFields({"input_ids": field}), collator, context, f"{tokens:,} {arrays[0].dtype} tokens")


def build(context: Context) -> Workload:
    chosen, sample = files_of(context, "arrays"), context.knobs["sample"]
    if chosen.format == "HDF5":
        library("h5py", "HDF5", "hdf5")
    if _is_one_file_a_sample(chosen, sample):
        files = NpyFiles(PathList(chosen.root, chosen.names))
        return load_samples(files, Collator(), context, f"{len(files):,} arrays, each a sample")
    stored = _by_field(chosen, context)
    largest = next(iter(stored.values()))
    is_flat = all(
        len(each.shape) == 1 and each.dtype.kind in "iu" and each.shape[0] >= _LEAST_TOKENS for each in largest
    )
    if chosen.format == "token" or (is_flat and sample == "auto"):
        return _of_tokens(
            [each for arrays in stored.values() for each in arrays] if chosen.format == "token" else largest, context
        )
    fields = {
        name: (Field.of_wholes if sample == "array" else Field.of_rows)(arrays) for name, arrays in stored.items()
    }
    samples = len(next(iter(fields.values())))
    if others := [name for name, field in fields.items() if len(field) != samples]:
        context.warn(f"Passed over, as they do not have {samples:,} samples: {first_few(others)}.")
    kept = {name: field for name, field in fields.items() if name not in others}
    detail = f"{samples:,} {'arrays' if sample == 'array' else 'rows'} of {first_few(list(kept))}"
    return load_samples(ArrayFields(kept), Collator(), context, detail)
