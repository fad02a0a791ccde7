"""How large a batch is, without running any of its code."""

from __future__ import annotations

import math
from itertools import islice
from typing import Any, NamedTuple

from dltui.probe.safety.inspecting import attributes, dtype_of, family_of, fields_of, is_among, length_of, shape_of

_DEEPEST = 5
_USUAL_WIDTH = 32
_LEAST_WIDTH = 16
_MOST_PARTS = 8192
_NUMBER_BYTES = {bool: 1, int: 8, float: 8}
_BANDS = {"1": 1, "L": 1, "P": 1, "RGB": 3}


class Size(NamedTuple):
    bytes: float = 0
    """Of its arrays, images, text and numbers."""
    tensors: float = 0
    tensor_bytes: float = 0


def array_bytes(array: Any) -> int:
    shape = shape_of(array)
    if shape is None:
        return 0
    return math.prod(shape) * dtype_of(array).itemsize


def size_of(value: Any, width: int = _USUAL_WIDTH, depth: int = 0, most_parts: int = _MOST_PARTS) -> Size:
    """A container with more than `width` entries is judged by its first ones. Those share `most_parts` among them."""
    kind, family = type(value), family_of(value)
    if is_among(kind, _NUMBER_BYTES):
        return Size(_NUMBER_BYTES[kind])
    if is_among(kind, (str, bytes, bytearray)):
        return Size(len(value))
    if family == "ndarray":
        return Size(array_bytes(value))
    if family == "tensor":
        held = array_bytes(value)
        return Size(held, 1, held)
    if kind.__module__.startswith("PIL.") and "_size" in (image := attributes(value)):
        return Size(math.prod(image["_size"]) * _BANDS.get(image.get("_mode", ""), 4))
    if depth >= _DEEPEST or not (parts := _first_parts(value, width)[:most_parts]):
        return Size()
    scale = 1.0
    if family in ("list", "tuple", "dict"):
        scale = (length_of(value) or 0) / len(parts)
    sizes = [size_of(part, max(width // 4, _LEAST_WIDTH), depth + 1, most_parts // len(parts)) for part in parts]
    return Size(*(scale * sum(amounts) for amounts in zip(*sizes, strict=True)))


def _first_parts(value: Any, width: int) -> list[Any]:
    if fields := fields_of(value, width):
        return [part for _, part in fields]
    return list(islice(attributes(value).values(), _USUAL_WIDTH))
