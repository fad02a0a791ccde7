"""Comparing batches field by field, without keeping them and without running any of their code."""

from __future__ import annotations

import ctypes
import math
import sys
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from dltui.frameworks.torch.live.parts import container_of, items_of, named_values_of
from dltui.probe.safety.inspecting import SCALARS, are_all_ints, are_all_scalars, family_of, is_a, is_exactly, text_of

_MOST_FIELDS = 4000
_MOST_ITEMS = 1 << 20
_MOST_DEPTH = 8
_SAMPLED_NUMBERS = 256
_ROUNDING = 1e-4


class Field(NamedTuple):
    form: str
    checksum: int
    numbers: tuple[float, ...] = ()
    """Some of its values, if they are floating-point numbers."""
    size: int = 0

    def is_same(self, other: Field) -> bool:
        return (self.form, self.checksum) == (other.form, other.checksum)

    def differs_by_rounding(self, other: Field) -> bool:
        """A sum comes out a little different on another number of threads."""
        if self.form != other.form or not self.numbers:
            return False
        allowed = _ROUNDING * max(filter(math.isfinite, map(abs, self.numbers)), default=0)
        return not any(abs(one - two) > allowed for one, two in zip(self.numbers, other.numbers, strict=True))


_UNREADABLE = Field("unreadable", 0)

Digest = dict[str, Field]
"""By each field's name, such as `batch[0]`."""


def _of_tensor(tensor: Any) -> Field:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        if not tensor.is_cpu or tensor.is_nested:
            return _UNREADABLE
        form, tensor = f"{tensor.dtype} {tuple(tensor.shape)}", tensor.detach()
        if tensor.layout != torch.strided:
            entries = tensor.to_sparse_coo().coalesce()
            return Field(form, hash((_of_tensor(entries.indices()).checksum, _of_tensor(entries.values()).checksum)))
        flat = tensor.contiguous().view(-1)
        size = flat.numel() * flat.element_size()
        some = flat[:: len(flat) // _SAMPLED_NUMBERS + 1].tolist() if flat.is_floating_point() else ()
        return Field(form, zlib.crc32(ctypes.string_at(flat.data_ptr(), size)), tuple(some), size)


def _of_array(array: Any) -> Field:
    some = array.flat[:: array.size // _SAMPLED_NUMBERS + 1].tolist() if array.dtype.kind == "f" else ()
    return Field(f"{array.dtype} {array.shape}", zlib.crc32(array.tobytes()), tuple(some), array.nbytes)


def _of_plain(value: Any) -> Field:
    return Field("plain", zlib.crc32(ascii(value).encode()))


def _with_shape(name: str, field: Field) -> list[tuple[str, Field]]:
    """The shape is a field of its own, so that it can be compared where the values are random."""
    return [(name, field), (f"the shape of {name}", Field(field.form, 0))]


def _fields(value: Any, name: str, depth: int) -> Iterator[tuple[str, Field]]:
    family, container = family_of(value), container_of(value)
    if is_exactly(value, *SCALARS, slice, range) or is_a(value, "pathlib", "PurePath"):
        yield name, _of_plain(value)
    elif family == "tensor":
        yield from _with_shape(name, _of_tensor(value))
    elif family == "ndarray" or is_a(value, "numpy", "generic"):
        array = sys.modules["numpy"].asarray(value)
        if array.dtype.hasobject:
            yield from _fields(array.tolist(), name, depth)
        else:
            yield from _with_shape(name, _of_array(array))
    elif depth < _MOST_DEPTH and container:
        yield from _fields_of_container(value, name, depth + 1)
    elif depth < _MOST_DEPTH and is_a(value, "collections", "UserDict"):  # Pickling may drop what else it holds.
        yield from _fields(named_values_of(value).get("data"), name, depth + 1)
    elif depth < _MOST_DEPTH and _has_fields(value):
        for key, each in named_values_of(value).items():
            yield from _fields(each, f"{name}.{key}", depth + 1)
    else:
        yield name, _UNREADABLE


def _has_fields(value: Any) -> bool:
    """A picture's attributes depend on whether it has been decoded."""
    return not (issubclass(type(value), type) or is_a(value, "PIL.Image", "Image")) and bool(named_values_of(value))


def _fields_of_container(value: Any, name: str, depth: int) -> Iterator[tuple[str, Field]]:
    container, items = container_of(value), items_of(value, _MOST_ITEMS)
    if container is dict:
        for key, item in zip(dict.keys(value), items, strict=False):
            yield from _fields(item, f"{name}[{text_of(key)[:40]!r}]", depth)
    elif container in (set, frozenset):
        yield name, _of_plain(sorted(map(text_of, items)))
    elif are_all_scalars(items):
        yield name, _of_plain(items)
    else:
        for position, item in enumerate(items):
            yield from _fields(item, f"{name}[{position}]", depth)


def digest_of(batch: Any) -> Digest:
    """Pinning turns tuples into lists, so the kinds of containers do not count."""
    return dict(field for field, _ in zip(_fields(batch, "batch", 0), range(_MOST_FIELDS), strict=False))


def differing(one: Digest, other: Digest) -> list[str]:
    """The names of the fields that differ, or that only one of them has."""
    return [name for name in one | other if not (name in one and name in other and one[name].is_same(other[name]))]


def are_same_indices(one: Any, other: Any) -> bool:
    if type(one) is list and type(other) is list and are_all_ints(one + other):
        return one == other
    digest = digest_of(one)
    is_whole = len(digest) < _MOST_FIELDS and _UNREADABLE not in digest.values()
    return is_whole and not differing(digest, digest_of(other))
