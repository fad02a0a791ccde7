"""Looking inside a user's dataset. Only plain attributes are read, so none of its code runs."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

from dltui.probe.channel import Channel
from dltui.probe.stages import Span

_MAX_OBJECTS = 200
_MAX_DEPTH = 5
_PATH_LISTS = ("samples", "imgs", "_image_files", "_images", "images", "items", "data")
_PATH_WORDS = ("path", "file")
_PATH_KEYS = ("path", "file", "file_name", "filename", "image")


def attributes(value: object) -> dict[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _holdings(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value[:8])
    if type(value) is dict:
        return [held for held, _ in zip(value.values(), range(16), strict=False)]
    if isinstance(value, type) or type(value).__name__ == "module":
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
            if id(value) not in seen and len(seen) < _MAX_OBJECTS and not isinstance(value, (int, float, str, bytes)):
                seen.add(id(value))
                yield value
                below += [] if stops_at(value) else _holdings(value)
        level = below


def _is_compose(value: Any) -> bool:
    named_so = any(kind.__name__ == "Compose" for kind in type(value).__mro__)
    return named_so and type(attributes(value).get("transforms")) in (list, tuple)


def find_composes(dataset: object) -> list[Any]:
    """The outermost Compose objects that a dataset holds."""
    return list(filter(_is_compose, reachable(dataset, _is_compose)))


class TimedTransforms(list[Any]):
    """Stands in for a Compose's list during a fetch. The time between two steps of a loop over it is a transform's.

    The transforms themselves stay untouched, so their types, state and random draws are the user's own.
    """

    def __init__(self, transforms: Any, channel: Channel, weight: int) -> None:
        super().__init__(transforms)
        self._own, self._agreed = transforms, list(transforms)
        self._channel = channel
        self._weight = weight
        self.timed = 0

    def reconcile(self) -> None:
        """A fetch may shuffle or edit the list, through the Compose or through a reference of its own."""
        for edited, other in ((self, self._own), (self._own, self)):
            if list(map(id, edited[:])) != list(map(id, self._agreed)) and isinstance(other, list):
                other[:] = self._agreed = list(edited[:])
                return

    def __iter__(self) -> Iterator[Any]:
        self.reconcile()
        for transform in super().__iter__():
            self.timed += 1
            name = getattr(transform, "__name__", None) if type(transform).__name__ == "function" else None
            with Span(self._channel, name or type(transform).__name__, weight=self._weight):
                yield transform

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (self[:],)


def path_of(dataset: object, index: Any) -> str | None:
    """The file behind a sample, where the dataset keeps a list of them."""
    try:
        return _path_of(dataset, index) if type(index) is int else None
    except (LookupError, TypeError, ValueError, RecursionError):
        return None


def _path_of(dataset: object, index: int) -> str | None:
    held = attributes(dataset)
    if "dataset" in held and "indices" in held:
        return _path_of(held["dataset"], int(held["indices"][index]))
    if "datasets" in held and "cumulative_sizes" in held:
        part = bisect_right(held["cumulative_sizes"], index)
        return _path_of(held["datasets"][part], index - (held["cumulative_sizes"][part - 1] if part else 0))
    named = [name for name in held if any(word in name.lower() for word in _PATH_WORDS)]
    for name in (*named, *_PATH_LISTS):
        entries = held.get(name)
        if not (type(entries) in (list, tuple) or type(entries).__name__ in ("ndarray", "PathList")):
            continue
        assert entries is not None
        entry = entries[index] if index < len(entries) else None
        if isinstance(entry, dict):
            entry = next((entry[key] for key in _PATH_KEYS if key in entry), None)
        elif isinstance(entry, (tuple, list)) and entry:
            entry = entry[0]
        if isinstance(entry, os.PathLike) or (isinstance(entry, str) and (name in named or looks_like_path(entry))):
            return str(entry)
    return None


def looks_like_path(text: str) -> bool:
    """Keeps the text of a language dataset out of recordings."""
    suffix = os.path.splitext(text)[1]
    return len(text) < 1024 and "\n" not in text and 2 < len(suffix) <= 8 and suffix[1:].isalnum()
