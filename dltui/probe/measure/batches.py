"""Reading a batch's size and sample indices from its shape, without running any of its code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from dltui.probe.safety.inspecting import (
    are_all_ints,
    class_attribute,
    dtype_of,
    entries_of,
    family_of,
    fields_of,
    is_exactly,
    is_scalar,
    is_sequence,
    length_of,
    mapping_of,
    numbers_in,
    shape_of,
    whole_number,
)

_MOST_FIELDS = 3  # a list of up to this many tensors of one shape holds fields, and a longer one samples
_MAX_DEPTH = 4
_MAX_WIDTH = 32
_MOST_INDICES = 128
_TOKEN_NAMES = ("input_ids", "tokens", "token_ids", "input_tokens")
_MOST_LEAVES, _LEAF_DEPTH = 8, 3


def count_samples(batch: Any) -> int:
    """The number of samples in a batch whose collate function is unknown."""
    if is_scalar(batch):
        return 1
    size = _size(batch, 0)
    return 1 if size is None else size


def _parts(value: Any, most: int = _MAX_WIDTH) -> list[Any] | None:
    fields = fields_of(value, most)
    if fields is None:
        return None
    return [part for _, part in fields]


def _size(value: Any, depth: int) -> int | None:
    shape = shape_of(value)
    if shape is not None:
        return shape[0] if shape else None
    parts = _parts(value) if depth < _MAX_DEPTH else None
    if parts is None:
        return None
    if is_sequence(value) and lists_samples(value, parts, depth):
        return length_of(value)
    sizes = [size for part in parts if (size := _size(part, depth + 1)) is not None]
    if not sizes:
        return None
    return Counter(sizes).most_common(1)[0][0]


def _make(value: Any) -> tuple[Any, ...]:
    shape = shape_of(value)
    return (type(value), None if shape is None else len(shape), dtype_of(value))


def lists_samples(sequence: Any, parts: list[Any], depth: int) -> bool:
    """Whether a sequence holds one entry a sample, rather than one a field."""
    if not parts:
        return True
    make = _make(parts[0])
    shape = shape_of(parts[0])
    is_long = len(parts) > _MOST_FIELDS
    if any(_make(part) != make for part in parts):
        return False
    if type(sequence) is not list and depth == 0:  # a short tuple holds a batch's fields, and a long one its samples
        return is_long and shape is None and class_attribute(type(sequence), "_fields") is None
    return not shape or is_long or len({_size(part, depth + 1) for part in parts}) > 1


def count_collated(batch: Any) -> int:
    """The items in a batch from torch's default collate, which stacks every field along its first axis."""
    for _ in range(8):
        shape = shape_of(batch)
        if shape is not None:
            return shape[0] if shape else 1
        if not (parts := _parts(batch, 1)):
            break
        if is_sequence(batch) and issubclass(type(parts[0]), (str, bytes)):
            return length_of(batch) or 0
        batch = parts[0]
    return count_samples(batch)


def _axes(value: Any, depth: int = 0) -> Iterator[int | None]:
    shape = shape_of(value)
    if shape is not None:
        yield from shape[:2]
    elif depth < _MAX_DEPTH and (parts := _parts(value)) is not None:
        if is_sequence(value) and lists_samples(value, parts, depth + 1):
            yield length_of(value)
        for part in parts[:4]:
            yield from _axes(part, depth + 1)


def _holds_tokens(value: Any) -> bool:
    return family_of(value) in ("tensor", "ndarray") and str(dtype_of(value)).endswith(("int32", "int64", "uint16"))


def token_fields(batch: Any) -> tuple[tuple[str | None, Any] | None, dict[Any, Any]]:
    """The name and the array of a batch's tokens, and the fields beside it.

    Without a name that says so, they count as tokens only where the batch has no other table of numbers.
    """
    fields = fields_of(batch, _MAX_WIDTH) or [(0, batch)]
    inner = next((each for _, each in fields[:2] if mapping_of(each) is not None), None) if is_sequence(batch) else None
    named = {name: each for name, each in fields_of(inner, _MAX_WIDTH) or fields if is_exactly(name, int, str)}
    if name := next((each for each in _TOKEN_NAMES if _holds_tokens(named.get(each))), None):
        return (name, named[name]), named
    tables = [each for each in named.values() if len(shape_of(each) or ()) > 1]
    are_tokens = 0 < len(tables) <= _MOST_FIELDS and all(
        len(shape_of(each) or ()) == 2 and _holds_tokens(each) for each in tables
    )
    if are_tokens:
        return (None, tables[0]), named
    return None, named


def count_custom(batch: Any, asked: int, may_be_fewer: bool = False) -> int:
    """The samples in a batch from a user's collate, which was given `asked`. A stream's last batch may have fewer.

    A shorter first axis means that some were dropped, unless they were joined into one row or packed as tokens.
    """
    if batch is None:
        return 0
    size = _size(batch, 0)
    if size is None or size >= asked or asked in list(_axes(batch)):
        return asked
    has_labels = any(shape_of(each) == (size,) for _, each in fields_of(batch, _MAX_WIDTH) or ())
    is_packed = token_fields(batch)[0] is not None and (size == 1 or not may_be_fewer)
    is_joined = size == 1 and asked > 2 and not may_be_fewer
    if size and not has_labels and (is_packed or is_joined):
        return asked
    return size


def _holds_whole_numbers(value: Any) -> bool:
    return len(shape_of(value) or ()) == 1 and "int" in str(dtype_of(value))


def _field(batch: Any, key: Any) -> Any:
    if is_sequence(batch):
        if type(key) is not int:
            return None
        return next(iter(entries_of(batch, slice(key, key + 1))), None)
    mapping = mapping_of(batch)
    if mapping is None:
        return None
    return dict.get(mapping, key)


class OrderReader:
    """Looks in the first batch for a field that holds the samples' indices or labels."""

    def __init__(self, batch: Any) -> None:
        fields = fields_of(batch, _MOST_FIELDS if is_sequence(batch) else _MAX_WIDTH) or []
        self._index = next((key for key in ("index", "frame_index") if _field(batch, key) is not None), None)
        self._label = next((key for key, value in fields if is_scalar(key) and _holds_whole_numbers(value)), None)
        self._whole = _holds_whole_numbers(batch)

    def __bool__(self) -> bool:
        return self._whole or (self._index, self._label) != (None, None)

    def read(self, batch: Any, asked: list[int] | None) -> tuple[list[int] | None, bool]:
        """The indices, and whether they are only labels. `asked` is what the sampler gave for this batch."""
        if indices := (self._index and some_indices(_field(batch, self._index))) or asked:
            return indices, False
        if self._whole:
            return some_indices(batch), True
        return self.labels(batch), True

    def labels(self, batch: Any) -> list[int] | None:
        return None if self._label is None else some_indices(_field(batch, self._label))


def leaves_of(value: Any, name: str = "batch", depth: int = 0, most: int = _MOST_LEAVES) -> Iterator[tuple[str, Any]]:
    """The first few things in plain containers, each with the expression that would reach it."""
    fields = fields_of(value, most >> depth) if depth < _LEAF_DEPTH else None
    if fields is None:
        yield name, value
    for key, each in fields or ():
        yield from leaves_of(each, f"{name}[{key!r}]" if is_exactly(key, int, str) else name, depth + 1, most)


def some_indices(value: Any, most: int = _MOST_INDICES) -> list[int] | None:
    """Evenly spread over the batch, so that a huge one costs the training no more than a usual one."""
    if is_sequence(value):
        values = entries_of(value, slice(None, None, -(-(length_of(value) or 1) // most)))
    else:
        values = numbers_in(value, most) if len(shape_of(value) or ()) <= 1 else None
        if values is None:
            values = [value]
    if are_all_ints(values):
        return list(values)
    indices = [index for index in map(whole_number, values) if index is not None]
    if indices and len(indices) == len(values):
        return indices
    return None
