"""Finding what a dataset keeps in memory for one index, and reading a little of it. None of its objects is kept."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import (
    address_of,
    are_all_ints,
    attributes,
    class_attribute,
    dtype_of,
    entries_of,
    family_of,
    fields_of,
    is_a,
    is_exactly,
    is_learnt,
    is_scalar,
    is_sequence,
    length_of,
    numbers_in,
    row_of,
    shape_of,
    whole_number,
)
from dltui.probe.safety.mapped import readable

_MOST_HOLDERS, _MOST_TABLES = 64, 32
_MOST_ATTRIBUTES = 64
_MOST_HELD = 8
"""A longer container is a table of samples. A shorter one holds tables or other datasets."""
_MOST_KEYS, _LOOKUPS = 8, 3
_MOST_PIECES, _MOST_FIELDS = 24, 16
_DEEPEST = 3
_FIRST_ENTRIES = 4
_VALUES = 251  # a prime, so that they do not all come from one column
_TORCH_DATA = "torch.utils.data"
_ARRAYS = ("tensor", "ndarray")
_TABLES = (*_ARRAYS, "list", "tuple", "dict")


class Place(NamedTuple):
    table: str
    key: int | str
    within: str
    is_position: bool

    @property
    def name(self) -> str:
        """The expression that reaches it. A dictionary's key may be their data, such as a person's number."""
        return f"{self.table}[{self.key if self.is_position else '...'}]{self.within}"


class Piece(NamedTuple):
    """An array, a list, a text or a number."""

    size: int
    values: list[float]
    precision: float
    """A change by less than this share of its largest value may come from rounding, or from an epsilon."""
    identity: int
    """It stays the same through a change in place."""

    @property
    def is_blank(self) -> bool:
        """Counters, histories and buffers begin so, and data does not."""
        return not self.size or (set(self.values) in ({0}, {1}, {-1}))


def _may_hold_data(value: Any) -> bool:
    is_code = issubclass(type(value), (type, ModuleType, FunctionType))
    return not (is_scalar(value) or is_code or is_a(value, "torch.nn", "Module"))


def _variables_of(dataset: Any) -> list[tuple[str, Any]]:
    """The global variables that its `__getitem__` names."""
    load = class_attribute(type(dataset), "__getitem__")
    if type(load) is not FunctionType or not is_users(load.__code__.co_filename):
        return []
    return [(name, load.__globals__[name]) for name in load.__code__.co_names if name in load.__globals__]


def _tables_of(owner: str, dataset: Any) -> Iterator[tuple[str, Any]]:
    """List the things in a dataset that can be indexed, the nearest first."""
    queue, seen = deque([(owner, dataset)]), set[int]()
    while queue and len(seen) < _MOST_HOLDERS:
        name, value = queue.popleft()
        if id(value) in seen or not _may_hold_data(value):
            continue
        seen.add(id(value))
        if family_of(value) not in _TABLES and type(value) is not range:
            held = tuple(islice(attributes(value).items(), _MOST_ATTRIBUTES))
            queue += ((f"{name}.{word}", each) for word, each in held if type(word) is str)
            queue += _variables_of(value)
            continue
        yield name, value
        if (length_of(value) or 0) <= _MOST_HELD:
            queue += ((name + _step(key), each) for key, each in fields_of(value, _MOST_HELD) or ())


def _step(key: Any) -> str:
    """Writes a key as a subscript. It is spelt out only if it could be a field's name."""
    is_plain = type(key) is int or (type(key) is str and key.isidentifier())
    return f"[{key!r}]" if is_plain else "[...]"


def _entry(table: Any, key: int | str) -> Any:
    family = family_of(table)
    if family == "dict":
        # A lookup would compare the key with others, which runs their code if they are the job's own.
        is_plain = all(is_exactly(each, int, str) or whole_number(each) is not None for each in _first_keys(table))
        return dict.get(table, key) if is_plain else None
    if type(key) is not int or not 0 <= key < (length_of(table) or 0):
        return None
    if type(table) is range:
        return table[key]
    if is_sequence(table):
        return entries_of(table, key)
    return None if is_learnt(table) else row_of(table, key)


def _first_keys(table: Any) -> list[Any]:
    return list(islice(dict.keys(table), _FIRST_ENTRIES))


def _keys_in(entry: Any) -> list[int | str]:
    """An entry may only say where the data is: by another index, a path, or a few of those."""
    parts: list[Any] = []
    if family_of(entry) in _ARRAYS:
        if math.prod(shape_of(entry) or ()) <= _FIRST_ENTRIES and (array := readable(entry)) is not None:
            parts = numbers_in(array, _FIRST_ENTRIES) or []
    elif (length_of(entry) or 0) <= _FIRST_ENTRIES:
        parts = [each for _, each in fields_of(entry, _FIRST_ENTRIES) or [(0, entry)]]
    keys = [each if type(each) is str else whole_number(each) for each in parts]
    return [each for each in keys if each is not None]


def _unwrapped(name: str, dataset: Any, index: int) -> tuple[str, Any, int]:
    """The dataset that torch's Subset or ConcatDataset passes this index on to, with its name and its own index."""
    held = attributes(dataset)
    if is_a(dataset, _TORCH_DATA, "Subset"):
        inner = next(iter(_keys_in(_entry(held.get("indices"), index))), None)
        if type(inner) is int:
            return _unwrapped(f"{name}.dataset", held.get("dataset"), inner)
    ends = held.get("cumulative_sizes")
    if is_a(dataset, _TORCH_DATA, "ConcatDataset") and type(ends) is list and are_all_ints(ends):
        part = bisect_right(ends, index)
        start = ends[part - 1] if part else 0
        return _unwrapped(f"{name}.datasets[{part}]", _entry(held.get("datasets"), part), index - start)
    return name, dataset, index


def _entries_for(dataset: Any, index: int) -> Iterator[tuple[Place, Any]]:
    """Every table is asked for the index, and then for what those entries point to. A wrong guess sees no change."""
    owner, dataset, index = _unwrapped("dataset", dataset, index)
    tables = list(islice(_tables_of(owner, dataset), _MOST_TABLES))
    keys: list[int | str] = [index]
    asked = 0
    for _ in range(_LOOKUPS):
        new, asked = keys[asked:_MOST_KEYS], len(keys)
        for key in new:
            for name, table in tables:
                if (entry := _entry(table, key)) is not None:
                    keys += [each for each in dict.fromkeys(_keys_in(entry)) if each not in keys]
                    yield Place(name, key, "", family_of(table) != "dict"), entry


def _piece_of_array(value: Any, identity: int) -> Piece | None:
    if is_learnt(value):  # An optimiser is meant to change it.
        return None
    kind = str(dtype_of(value)).removeprefix("torch.")
    if not kind.startswith(("float", "bfloat", "int", "uint", "bool")) or (array := readable(value)) is None:
        return None
    values = numbers_in(array, _VALUES)
    if values is None or not all(is_exactly(each, int, float, bool) for each in values[:1]):
        return None
    precision = 0.0
    if "float" in kind:
        precision = 0.02 if kind.endswith("16") else 0.002
    return Piece(math.prod(shape_of(array) or ()), values, precision, identity)


def _piece_of(value: Any, identity: int) -> Piece | None:
    if family_of(value) in _ARRAYS:
        return _piece_of_array(value, identity)
    if is_exactly(value, int, float):
        return Piece(1, [value], 0.002, identity)
    if type(value) is str:
        return Piece(len(value), [], 0, identity)
    if not is_sequence(value):
        return None
    length = length_of(value) or 0
    values = list(entries_of(value, slice(None, None, length // _VALUES + 1)))
    if are_all_ints(values):
        return Piece(length, values, 0, identity)
    return Piece(length, values if set(map(id, map(type, values))) <= {id(int), id(float)} else [], 0.002, identity)


def _parts_of(value: Any, within: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A value, and what lies in it."""
    yield within, value
    if depth == _DEEPEST or family_of(value) in _ARRAYS or not _may_hold_data(value):
        return
    is_long = is_sequence(value) and (length_of(value) or 0) > _MOST_HELD
    fields = fields_of(value, _FIRST_ENTRIES if is_long else _MOST_FIELDS)
    if fields is None:
        held = tuple(islice(attributes(value).items(), _MOST_FIELDS))
        parts = [(f".{word}", each) for word, each in held if type(word) is str]
    elif is_sequence(value) and all(is_scalar(each) for _, each in fields):
        parts = []
    else:
        parts = [(_step(key), each) for key, each in fields]
    for step, each in parts:
        yield from _parts_of(each, within + step, depth + 1)


def _stored_objects(dataset: Any, index: int) -> Iterator[tuple[Place, Any]]:
    for place, entry in _entries_for(dataset, index):
        for within, value in _parts_of(entry):
            yield place._replace(within=within), value


def stored_pieces(dataset: Any, index: int) -> dict[Place, Piece]:
    pieces: dict[Place, Piece] = {}
    for place, value in islice(_stored_objects(dataset, index), 4 * _MOST_PIECES):
        if piece := _piece_of(value, identity_of(value)):
            pieces[place] = piece
            if len(pieces) == _MOST_PIECES:
                break
    return pieces


def identity_of(value: Any) -> int:
    """An array is known by the address of its first value, since each view of a table's row is a new object."""
    return address_of(value) or id(value)
