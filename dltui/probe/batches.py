"""Reading a batch's size and sample indices from its shape, without touching its data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

_SCALARS = (int, float, bool, str, bytes, type(None))
_MOST_FIELDS = 3  # alike tensors in a list: up to this many are inputs and targets, more are samples
_MAX_DEPTH = 4
_MAX_WIDTH = 32
_MOST_INDICES = 128


def count_samples(batch: Any) -> int:
    """The items in a batch of unknown make."""
    if type(batch) in _SCALARS:
        return 1
    size = _size(batch, 0)
    return 1 if size is None else size


def _shape(value: Any) -> tuple[int, ...] | None:
    shape = getattr(value, "shape", None)
    return shape if isinstance(shape, tuple) else None


def _fields(value: Any) -> list[Any] | None:
    if isinstance(value, Mapping):
        return list(value.values())[:_MAX_WIDTH]
    if is_dataclass(value):
        return [getattr(value, field.name, None) for field in fields(value)]
    return list(value[:_MAX_WIDTH]) if isinstance(value, (tuple, list)) else None


def _size(value: Any, depth: int) -> int | None:
    shape = _shape(value)
    if shape is not None:
        return shape[0] if shape else None
    parts = _fields(value) if depth < _MAX_DEPTH else None
    if parts is None:
        return None
    if isinstance(value, (tuple, list)) and _lists_samples(value, parts, depth):
        return len(value)
    sizes = [size for part in parts if (size := _size(part, depth + 1)) is not None]
    return Counter(sizes).most_common(1)[0][0] if sizes else None


def _make(value: Any) -> tuple[Any, ...]:
    shape = _shape(value)
    return (type(value), None if shape is None else len(shape), getattr(value, "dtype", None))


def _lists_samples(sequence: Any, parts: list[Any], depth: int) -> bool:
    """Whether a sequence holds one entry a sample, rather than one a field."""
    if not parts:
        return True
    first = parts[0]
    if any(_make(part) != _make(first) for part in parts):
        return False
    if type(sequence) is not list and depth == 0:  # a tuple of fields, unless there are too many to be
        return len(sequence) > _MOST_FIELDS and _shape(first) is None and not hasattr(sequence, "_fields")
    if _shape(first) is None or len(sequence) > _MOST_FIELDS:
        return True
    return len({_size(part, depth + 1) for part in parts}) > 1 or not _shape(first)


def count_collated(batch: Any) -> int:
    """The items in a batch from torch's default collate, which stacks every field along its first axis."""
    for _ in range(8):
        shape = _shape(batch)
        if shape is not None:
            return shape[0] if shape else 1
        if isinstance(batch, (tuple, list)) and batch:
            if isinstance(batch[0], (str, bytes)):
                return len(batch)
            batch = batch[0]
        elif isinstance(batch, Mapping) and batch:
            batch = next(iter(batch.values()))
        else:
            break
    return count_samples(batch)


def _axes(value: Any, depth: int = 0) -> Iterator[int]:
    shape = _shape(value)
    if shape is not None:
        yield from shape[:2]
    elif depth < _MAX_DEPTH and (parts := _fields(value)) is not None:
        if isinstance(value, (tuple, list)) and _lists_samples(value, parts, depth + 1):
            yield len(value)
        for part in parts[:4]:
            yield from _axes(part, depth + 1)


def count_custom(batch: Any, asked: int) -> int:
    """The items in a batch from a user's collate, which was given `asked` and may have dropped some."""
    if batch is None:
        return 0
    size = _size(batch, 0)
    if size is None or size >= asked or asked in _axes(batch):
        return asked
    return size


def _whole_numbers(value: Any) -> bool:
    return (
        len(_shape(value) or ()) == 1 and "int" in str(getattr(value, "dtype", "")) and getattr(value, "is_cpu", True)
    )


class OrderReader:
    """Finds, by a first batch, where batches tell the order of their samples."""

    def __init__(self, batch: Any) -> None:
        fields = (
            batch
            if isinstance(batch, Mapping)
            else dict(enumerate(batch[:_MOST_FIELDS]))
            if type(batch) in (tuple, list)
            else {}
        )
        self._index = next((key for key in ("index", "frame_index") if key in fields), None)
        self._label = next((key for key, value in fields.items() if _whole_numbers(value)), None)
        self._whole = _whole_numbers(batch)

    def __bool__(self) -> bool:
        return self._whole or (self._index, self._label) != (None, None)

    def note(self, batch: Any, asked: list[int] | None, add: Callable[[list[int], bool], None]) -> None:
        """`asked` is what the sampler drew for it."""
        try:
            if indices := (self._index and some_indices(batch[self._index])) or asked:
                add(indices, False)
            elif self and (labels := some_indices(batch if self._whole else batch[self._label])):
                add(labels, True)
        except (LookupError, TypeError):  # unlike the first
            pass


def some_indices(value: Any) -> list[int] | None:
    """Evenly spread over the batch, so that a huge one costs the training no more than a usual one."""
    length = len(value) if isinstance(value, (list, tuple)) else (_shape(value) or (0,))[0]
    return as_indices(value[:: -(-length // _MOST_INDICES)] if length > _MOST_INDICES else value)


def as_indices(value: Any) -> list[int] | None:
    # Reading a tensor on a GPU would synchronise it.
    if hasattr(value, "tolist") and getattr(value, "is_cpu", True):
        value = value.tolist()
    if type(value) is int:
        return [value]
    if not isinstance(value, (list, tuple)) or not value:
        return None
    if type(value[0]) is int:
        return list(value)
    return [int(each) for each in value] if type(value[0]).__name__.startswith(("int", "uint")) else None


def tensors_in(batch: Any, depth: int = 0) -> tuple[int, int]:
    """How many tensors a batch holds, and their bytes. A long list is judged by its first entries."""
    if hasattr(type(batch), "untyped_storage"):
        return 1, batch.numel() * batch.element_size()
    parts = _fields(batch) if depth < _MAX_DEPTH else None
    if not parts:
        return 0, 0
    scale = len(batch) / len(parts) if isinstance(batch, (list, tuple, dict)) else 1
    tensors, size = map(sum, zip(*(tensors_in(part, depth + 1) for part in parts), strict=True))
    return round(tensors * scale), round(size * scale)
