"""Telling in a fraction of a microsecond that a batch has as many samples as an earlier one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import MethodDescriptorType
from typing import Any

from dltui.probe.safety.inspecting import (
    SCALARS,
    attributes,
    class_attribute,
    family_of,
    fields_of,
    if_imported,
    is_among,
    is_exactly,
    is_scalar,
    length_of,
    mapping_of,
)

Likeness = Callable[[Any], bool]
_DEPTH, _WIDTH = 3, 8


def _of_tensor(samples: int) -> Likeness:
    torch = sys.modules["torch"]
    tensor = torch.Tensor
    length = torch.Tensor.__base__.__len__
    has_mode = torch._C._is_torch_function_mode_enabled
    has_mode()  # if it fails, then it does so here and not in every plain call
    return lambda batch: type(batch) is tensor and not has_mode() and length(batch) == samples


def _of_array(kind: Any, samples: int) -> Likeness:
    shape = class_attribute(kind, "_shape_tuple")  # TensorFlow builds its `shape` from this, slowly and in Python.
    if type(shape) is MethodDescriptorType:
        return lambda batch: type(batch) is kind and shape(batch)[:1] == (samples,)
    return lambda batch: type(batch) is kind and tuple(batch.shape)[:1] == (samples,)


def _of_field(kind: Any, size: int, key: Any, inner: Likeness) -> Likeness:
    if kind is dict:
        return lambda batch: type(batch) is dict and len(batch) == size and inner(batch.get(key))
    return lambda batch: type(batch) is kind and len(batch) == size and inner(batch[key])


def _of_container(batch: Any, samples: int, depth: int) -> Likeness | None:
    kind: Any = type(batch)
    if not is_among(kind, (list, tuple, dict)):  # a tokenizer's output keeps its fields in a dictionary of its own
        is_wrapper = type(fields := mapping_of(batch)) is dict and attributes(batch).get("data") is fields
        held = likeness_of(fields, samples, depth + 1) if is_wrapper else None
        return held and (lambda other: type(other) is kind and held(attributes(other).get("data")))
    for key, field in fields_of(batch, _WIDTH) or ():
        is_sized = not is_scalar(field) and is_exactly(key, int, str)
        if is_sized and (inner := likeness_of(field, samples, depth + 1)):
            return _of_field(kind, len(batch), key, inner)
    return None


def likeness_of(batch: Any, samples: int, depth: int = 0) -> Likeness | None:
    """A test for batches of the same make, which runs none of their code. None if nothing in it shows the count."""
    kind: Any = type(batch)
    if is_among(kind, SCALARS):
        if samples != 1:
            return None
        return lambda other: type(other) is kind
    if kind is if_imported("torch", "Tensor"):
        if length_of(batch) != samples:
            return None
        return _of_tensor(samples)
    if kind is if_imported("numpy", "ndarray"):
        is_telling = length_of(batch) == samples
        if not is_telling:
            return None
        return lambda other: type(other) is kind and other.ndim > 0 and len(other) == samples
    if family_of(batch) == "array":
        if length_of(batch) != samples:
            return None
        return _of_array(kind, samples)
    by_field = _of_container(batch, samples, depth) if depth < _DEPTH else None
    if not is_among(kind, (list, tuple)) or len(batch) != samples:
        return by_field
    # A list that is as long as its batch may hold its samples, or by chance as many fields.
    return by_field or (lambda other: type(other) is kind and len(other) == samples)
