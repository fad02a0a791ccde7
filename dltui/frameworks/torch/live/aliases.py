"""Whether a batch holds parts of the dataset itself. Without workers, an edit of such a batch edits the dataset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dltui.frameworks.torch.live.parts import container_of, items_of, named_values_of
from dltui.frameworks.torch.live.snapshot import memory_of
from dltui.probe.safety.inspecting import family_of, is_a

_MOST_ITEMS, _MOST_DEPTH = 64, 5


def _editable_parts(value: Any, depth: int = 0) -> Iterator[int]:
    """The id or the address of each."""
    family, container = family_of(value), container_of(value)
    if family == "tensor" or (family == "ndarray" and value.flags.writeable):
        address, size = memory_of(value)
        if size:
            yield address
        return
    if family == "ndarray" or depth == _MOST_DEPTH or is_a(value, "enum", "Enum") or callable(value):
        return
    if container:
        inner = items_of(value, _MOST_ITEMS)
    elif is_a(value, "pathlib", "PurePath"):
        inner = ()
    else:
        inner = tuple(named_values_of(value).values())
    if inner and container not in (tuple, frozenset):
        yield id(value)
    for each in inner:
        yield from _editable_parts(each, depth + 1)


def share_a_part(one: Any, other: Any) -> bool:
    """They are two batches of the same indices, so what both hold is the dataset's."""
    return not set(_editable_parts(one)).isdisjoint(_editable_parts(other))
