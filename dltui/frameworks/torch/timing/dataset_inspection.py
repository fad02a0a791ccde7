"""Looking inside a user's dataset. Only plain attributes are read, so none of its code runs."""

from __future__ import annotations

import os
import random
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from dltui.probe.safety.inspecting import (
    are_all_ints,
    as_path,
    attributes,
    entries_of,
    family_of,
    is_exactly,
    is_sequence,
    length_of,
    whole_number,
)
from dltui.probe.tracing.draws import GENERATOR_CLASSES

_MAX_OBJECTS = 200
_MAX_DEPTH = 5
_PATH_LISTS = ("samples", "imgs", "_image_files", "_images", "images", "items", "data")
_PATH_WORDS = ("path", "file")
_PATH_KEYS = ("path", "file", "file_name", "filename", "image")


def _holdings(value: Any) -> list[Any]:
    if is_exactly(value, list, tuple):
        return list(value[:8])
    if family_of(value) == "dict":
        return list(islice(dict.values(value), 16))
    if issubclass(type(value), (type, type(os))):
        return []
    if type(value).__name__ == "method":
        return [value.__self__]
    return list(attributes(value).values())


def reachable(dataset: object, stops_at: Callable[[Any], bool] = lambda _: False) -> Iterator[Any]:
    """The dataset and the objects that it holds, the nearest first."""
    seen, level = set[int](), [dataset]
    for _ in range(_MAX_DEPTH):
        below = []
        for value in level:
            is_scalar = issubclass(type(value), (int, float, str, bytes))
            if id(value) not in seen and len(seen) < _MAX_OBJECTS and not is_scalar:
                seen.add(id(value))
                yield value
                below += [] if stops_at(value) else _holdings(value)
        level = below


def global_generators() -> dict[str, Any]:
    numpy = sys.modules.get("numpy.random")
    found = {
        "Python's global generator": vars(random)["_inst"],
        "torch's global generator": sys.modules["torch"].default_generator,
    }
    return found | ({"numpy's global generator": numpy.mtrand._rand} if numpy else {})


def generators_of(dataset: Any) -> dict[str, Any]:
    found = global_generators()
    for holder in (*reachable(dataset), sys.modules.get(type(dataset).__module__)):
        owner = "" if type(holder).__name__ == "module" else f"{type(holder).__name__}."
        held = tuple(attributes(holder).items())
        found |= {owner + name: each for name, each in held if type(each).__name__ in GENERATOR_CLASSES}
    return found


def innermost(dataset: Any) -> Any:
    """The dataset inside the wrappers of torch and accelerate."""
    for _ in range(_MAX_DEPTH):
        if type(dataset).__module__.startswith(("torch.", "accelerate.")):
            dataset = attributes(dataset).get("dataset", dataset)
    return dataset


def size_hint(dataset: object) -> int:
    """The length of the longest list or array that it holds. This tells two datasets apart without `__len__`."""
    held = [dataset, *attributes(dataset).values()]
    held += [each for value in held if type(value) is tuple for each in value[:1]]
    return max(length_of(value) or 0 for value in held if family_of(value) != "dict" or value is dataset)


def _entry(entries: Any, index: int) -> Any:
    """`entries[index]` of a plain list or array, or None."""
    if type(entries).__module__.startswith("dltui."):
        if index < len(entries):
            return entries[index]
        return None
    if not 0 <= index < (length_of(entries) or 0):
        return None
    if is_sequence(entries):
        return entries_of(entries, index)
    if type(entries) is range or type(entries).__module__ == "numpy":
        return entries[index]
    return None


def path_of(dataset: object, index: Any, depth: int = 0) -> str | None:
    """The file behind a sample, where the dataset keeps a list of them."""
    held = attributes(dataset)
    if type(index) is not int or depth > _MAX_DEPTH:
        return None
    if "dataset" in held and "indices" in held:
        return path_of(held["dataset"], whole_number(_entry(held["indices"], index)), depth + 1)
    if type(ends := held.get("cumulative_sizes")) is list and are_all_ints(ends):
        part = bisect_right(ends, index)
        return path_of(_entry(held.get("datasets"), part), index - (ends[part - 1] if part else 0), depth + 1)
    named = [name for name in held if any(word in name.lower() for word in _PATH_WORDS)]
    for name in (*named, *_PATH_LISTS):
        entry = _entry(held.get(name), index)
        if family_of(entry) == "dict":
            entry = next((dict.get(entry, key) for key in _PATH_KEYS if dict.__contains__(entry, key)), None)
        elif is_sequence(entry):
            entry = _entry(entry, 0)
        if path := as_path(entry, must_look_like_one=name not in named):
            return path
    return None
