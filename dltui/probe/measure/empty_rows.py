"""Counting the samples of a batch whose whole target is the value that a loss ignores."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from operator import eq
from typing import Any

from dltui.model.ignored_labels import IGNORED_LABEL, IGNORED_PIXEL, IGNORED_TOKEN
from dltui.probe.measure.batches import leaves_of, some_indices, token_fields
from dltui.probe.safety.inspecting import dtype_of, family_of, length_of, numbers_in, shape_of
from dltui.probe.safety.mapped import readable
from dltui.protocol.records import LabelLook, Targets

_SIGNED = ("int8", "int16", "int32", "int64")
_MOST_FIELDS = 32
_FIRST_VALUES = 251  # a prime, so that they do not all come from one column
_VALUES_OF_A_LOOK, _LONGEST_ROW = 1 << 13, 1 << 20
_MOST_ROWS = 16
_LEAST_TOKENS = 8
_MOSTLY = 0.9
_OF_A_TARGET = re.compile(r"label|target|\by\b", re.IGNORECASE)


@dataclass
class _Field:
    name: str
    array: Any
    shape: tuple[int, ...]
    some_values: list[int]

    def row(self, position: int) -> list[int]:
        return numbers_in(self.array, _LONGEST_ROW, row=position) or []


def _whole_number_fields(batch: Any, shift: int) -> list[_Field]:
    fields = []
    for name, leaf in leaves_of(batch, most=_MOST_FIELDS):
        if family_of(leaf) in ("tensor", "ndarray") and str(dtype_of(leaf)).removeprefix("torch.") in _SIGNED:
            shape, array = tuple(shape_of(leaf) or ()), readable(leaf)
            if shape and array is not None and (values := numbers_in(array, _FIRST_VALUES, shift)):
                fields.append(_Field(name, array, shape, values))
    return fields


def _tokens_beside(target: _Field, fields: list[_Field], ignored: int) -> _Field | None:
    """The first table of the same shape that is more than a mask."""
    if len(target.shape) != 2 or target.shape[1] < _LEAST_TOKENS:
        return None
    alike = (each for each in fields if each.shape == target.shape and ignored not in each.some_values)
    return next((each for each in alike if len(set(each.some_values)) > 2), None)


def _may_be_the_target(field: _Field, fields: list[_Field], ignored: int) -> bool:
    """Unused fields are filled with these values too, and the loss is not seen. A name can only excuse."""
    if _OF_A_TARGET.search(field.name):
        return True
    if ignored == IGNORED_TOKEN and field.name.endswith("']"):
        return False
    others = (each for each in fields if ignored not in each.some_values)
    return not any(_OF_A_TARGET.search(each.name) or _is_another_mask(each, field) for each in others)


def _is_another_mask(other: _Field, field: _Field) -> bool:
    return len(field.shape) > 2 and other.shape == field.shape and len(set(other.some_values)) > 1


def _targets_among(fields: list[_Field]) -> tuple[list[_Field], int]:
    """Those that hold an ignored value, and that value. The two lesser conventions count only in their own shapes."""
    if targets := [each for each in fields if IGNORED_LABEL in each.some_values]:
        return targets, IGNORED_LABEL
    targets = [each for each in fields if IGNORED_TOKEN in each.some_values]
    if targets and _tokens_beside(targets[0], fields, IGNORED_TOKEN):
        return targets, IGNORED_TOKEN
    masks = [each for each in fields if len(each.shape) > 2 and str(dtype_of(each.array)).endswith("int64")]
    return [each for each in masks if IGNORED_PIXEL in each.some_values], IGNORED_PIXEL


def _has_a_row_for_each_sample(target: _Field, batch: Any, asked: int | None) -> bool:
    """One sample's own labels, or a batch with time as its first axis, is rightly ignored in most of its rows."""
    if target.shape[0] == asked:
        return True
    name, tokens = token_fields(batch)[0] or (None, None)
    is_like_the_tokens = name is not None and shape_of(tokens) == target.shape
    return is_like_the_tokens and len(target.shape) == 2 and asked != target.shape[1] >= target.shape[0]


def _is_filler(tokens: list[int], mask: _Field | None, position: int) -> bool:
    """Such a row only fills the batch up."""
    return len(set(tokens)) == 1 or (mask is not None and not any(mask.row(position)))


def _repeats_the_tokens(labels: list[int], tokens: list[int], ignored: int) -> bool:
    """A language model's labels are its tokens, in the same place or one further on."""
    same = max(sum(map(eq, labels, tokens)), sum(map(eq, labels, tokens[1:])) + 1)
    return same > max(1, _MOSTLY * (len(labels) - labels.count(ignored)))


def _tally(found: Targets, targets: list[_Field], fields: list[_Field], positions: range) -> list[int]:
    """Returns the positions of the empty rows."""
    ignored, counts = found["ignored"], found["counts"]
    inputs = _tokens_beside(targets[0], fields, ignored)
    mask = next((each for each in fields if each.name.endswith("['attention_mask']")), None)
    if mask and mask.shape[0] != targets[0].shape[0]:
        mask = None
    empty = []
    for position in positions:
        tokens = inputs.row(position) if inputs else []
        if _is_filler(tokens, mask, position):
            continue
        rows = [each.row(position) for each in targets]
        is_full = bool(tokens) and tokens[0] != tokens[1] and tokens[-1] != tokens[-2]
        if all(row.count(ignored) == len(row) for row in rows):
            empty.append(position)
            counts["empty"] += 1
            counts["empty_and_full"] += is_full
        else:
            counts["labelled"] += 1
            counts["labelled_and_full"] += is_full
            counts["like_the_tokens"] += _repeats_the_tokens(rows[0], tokens, ignored)
    return empty


def look_at_labels(batch: Any, indices: Any, turn: int) -> LabelLook | None:
    """It reads a few whole rows, and others at each turn. None if the batch has nothing that could be a label."""
    fields = _whole_number_fields(batch, turn)
    if not fields:
        return None
    targets, ignored = _targets_among(fields)
    if not any(_may_be_the_target(each, fields, ignored) for each in targets):
        return {"type": "labels", "targets": None}
    first, asked = targets[0], length_of(indices)
    targets = [each for each in targets if each.shape[0] == first.shape[0]]
    values_of_a_row = sum(math.prod(each.shape[1:]) for each in targets)
    if values_of_a_row > _LONGEST_ROW or not _has_a_row_for_each_sample(first, batch, asked):
        return None
    most = max(1, min(_MOST_ROWS, _VALUES_OF_A_LOOK // values_of_a_row))
    stride = -(-first.shape[0] // most)
    found: Targets = {
        "name": first.name,
        "ignored": ignored,
        "are_sequences": len(first.shape) == 2 and first.shape[1] >= _LEAST_TOKENS,
        "index": None,
        "counts": {"empty": 0, "empty_and_full": 0, "labelled": 0, "labelled_and_full": 0, "like_the_tokens": 0},
    }
    empty = _tally(found, targets, fields, range(turn % stride, first.shape[0], stride))
    if empty and asked == first.shape[0] and (numbers := some_indices(indices, asked)):
        found["index"] = numbers[empty[0]]
    return {"type": "labels", "targets": found}
