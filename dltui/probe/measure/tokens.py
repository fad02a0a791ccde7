"""Counting the tokens of a batch, and its padding."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, NamedTuple

from dltui.probe.measure.batches import leaves_of, token_fields
from dltui.probe.safety.inspecting import dtype_of, fields_of, mapping_of, nonzero_in, numbers_in, rows_of, shape_of

_MOST_COUNTED = 1 << 22
_MOST_ROWS, _MOST_COLUMNS = 64, 128
_LEAST_COLUMNS = 16
_LEAST_VOCABULARY = 20
_FAR_LARGER = 16
_MOST_FIELDS = 32
_VALUES_OF_A_MASK = 1021


class Tokens(NamedTuple):
    real: float
    slots: float
    """With the padding."""
    needed: float
    """The slots, had the batch been padded only to its longest row."""


def _count(array: Any) -> int:
    return math.prod(shape_of(array) or ())


def _some_rows(table: Any) -> list[list[int]] | None:
    shape = shape_of(table) or ()
    if len(shape) != 2 or not shape[0] or shape[1] < _LEAST_COLUMNS:
        return None
    return rows_of(table, _MOST_ROWS, _MOST_COLUMNS)


def _length_before(padding: int, row: list[int]) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1] != padding), 0)


def _lengths_by_padding(rows: list[list[int]]) -> list[int]:
    """The padding is taken to be one value that most rows end in a run of, or begin with one."""
    for side in (rows, [row[::-1] for row in rows]):
        ends = Counter(row[-1] for row in side if row[-1] == row[-2]).most_common(1)
        if ends and ends[0][1] >= len(rows) / 2:
            return [_length_before(ends[0][0], row) for row in side]
    return [len(row) for row in rows]


def _is_additive(mask: Any) -> bool:
    """Such a mask has 0 for a real token, and a large negative number for padding."""
    return "float" in str(dtype_of(mask)) and max(numbers_in(mask, _VALUES_OF_A_MASK) or [1]) <= 0


def _by_mask(mask: Any) -> Tokens | None:
    slots = _count(mask)
    if slots > _MOST_COUNTED or (real := nonzero_in(mask)) is None:
        return None
    if not (rows := _some_rows(mask)):
        return Tokens(real, slots, slots)
    longest = max(len(row) - row.count(0) for row in rows)
    return Tokens(real, slots, max(real, slots * longest / len(rows[0])))


def _by_values(ids: Any) -> Tokens | None:
    rows = _some_rows(ids) if str(dtype_of(ids)).endswith(("int32", "int64")) else None
    if not rows or len(set().union(*rows)) < _LEAST_VOCABULARY:
        return None
    lengths, slots = _lengths_by_padding(rows), _count(ids)
    if not any(lengths):
        return None
    each = slots / len(rows) / len(rows[0])
    return Tokens(each * sum(lengths), slots, each * len(rows) * max(lengths))


def _tokens_of(ids: Any, mask: Any, is_named: bool) -> Tokens | None:
    if mask is not None and shape_of(mask) == shape_of(ids) and not _is_additive(mask):
        return _by_mask(mask)
    slots = _count(ids)
    is_one_row = math.prod((shape_of(ids) or ())[:-1]) == 1
    if is_named and is_one_row:
        return Tokens(slots, slots, slots)
    if tokens := _by_values(ids):
        return tokens
    if is_named and nonzero_in(ids) is not None:
        return Tokens(slots, slots, slots)
    return None


def _tokens_of_parts(fields: dict[Any, Any]) -> list[Tokens | None]:
    """A batch of pairs has fields such as `chosen_input_ids`, or a mapping with `input_ids` for each side."""
    found = []
    for name, value in fields.items():
        ids = mask = None
        if type(name) is str and name.endswith("_input_ids"):
            ids, mask = value, fields.get(name.removesuffix("input_ids") + "attention_mask")
        elif mapping_of(value) is not None:
            inner = {key: each for key, each in fields_of(value, _MOST_FIELDS) or () if type(key) is str}
            ids, mask = inner.get("input_ids"), inner.get("attention_mask")
        if shape_of(ids):
            found.append(_tokens_of(ids, mask, is_named=True))
    return found


def tokens_in(batch: Any) -> Tokens | None:
    """A mask is counted. Where there is none, the padding is told by its value."""
    found, fields = token_fields(batch)
    name, ids = found or (None, None)
    if name is None and any(parts := _tokens_of_parts(fields)):
        counted = [each for each in parts if each]
        if len(counted) < len(parts):
            return None
        return Tokens(*map(sum, zip(*counted, strict=True)))
    if not found:
        return None
    return _tokens_of(ids, fields.get("attention_mask"), is_named=name is not None)


def are_beside_images(batch: Any, tokens: Tokens) -> bool:
    """The step's time does not follow the number of captions or boxes."""
    images = (leaf for _, leaf in leaves_of(batch) if len(shape_of(leaf) or ()) > 3)
    return any(_count(each) > _FAR_LARGER * tokens.slots for each in images)
