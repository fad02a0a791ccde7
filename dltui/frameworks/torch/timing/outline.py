"""Checksums of what a dataset and a collate function read, by name. None of the job's objects is kept.

The walk begins at the methods that a fetch calls, and follows only the attributes and variables that the code on its
way names. So a model or a trainer that a dataset merely holds costs nothing, and its changes are no edits.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
import zlib
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from dltui.probe.safety.bytecode import steps_of
from dltui.probe.safety.code_cache import cached_by_code
from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import (
    SCALARS,
    as_path,
    attributes,
    class_attribute,
    family_of,
    if_imported,
    is_a,
    is_among,
    is_exactly,
    is_scalar,
    length_of,
    slots,
)
from dltui.probe.safety.mapped import is_own_memory

_MOST_PARTS = 500
_OPENED_ITEMS = 64
_SAMPLED_ITEMS = 256
_INNER_ITEMS = 12
_WHOLE_BYTES = 1 << 20
_PIECES = 64
_PIECE_BYTES = 256
_MOST_BYTES = 32 << 20
"""What one walk reads of all its arrays together."""
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_ENTRIES = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__", "__getattr__", "__contains__")
_HELD_BY = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# What these hold reaches every process, or is no part of a batch.
_SHARED_OR_IDLE = ("multiprocessing", "ctypes", "_ctypes", "logging", "threading", "_thread", "typing", "dltui")


@dataclass
class Outline:
    marks: dict[str, int] = field(default_factory=dict)
    """By the name that the user would write, such as `dataset.transform.size`."""
    opened: set[str] = field(default_factory=set)
    """The objects whose attributes were all listed. One that appears there later is new."""
    listed: set[tuple[str, str]] = field(default_factory=set)
    is_whole: bool = True
    """Otherwise something was only sampled, or keeps its state where Python does not show it."""

    def changes_since(self, earlier: Outline) -> list[str]:
        """The nearest first. What lies within a changed thing is left out."""
        found: list[str] = []
        for name, mark in self.marks.items():
            if name in earlier.marks:
                has_changed = mark != earlier.marks[name]
            else:
                owner, _, attribute = name.rpartition(".")
                has_changed = owner in earlier.opened and (owner, attribute) not in earlier.listed
            if has_changed and not any(name.startswith((f"{each}.", f"{each}[")) for each in found):
                found.append(name)
        return found


def _codes_in(code: CodeType) -> list[CodeType]:
    return [code, *(each for inner in code.co_consts if type(inner) is CodeType for each in _codes_in(inner))]


@cached_by_code
def _words_of(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    """Its attributes, global variables and strings. A library's code is not decoded, as that takes long."""
    if not is_users(code.co_filename):
        return tuple(name for each in _codes_in(code) for name in each.co_names), (), ()
    steps = [step for each in _codes_in(code) for step in steps_of(each)]

    def words(*kinds: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(word for step in steps if step.name in kinds for word in step.words))

    return words("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"), words("LOAD_GLOBAL"), words("LOAD_CONST")


def _container_of(value: Any) -> Any:
    return next((each for each in _CONTAINERS if issubclass(type(value), each)), None)


def _is_users_module(value: Any) -> bool:
    return type(value) is ModuleType and is_users(vars(value).get("__file__") or "<frozen")


def _package_of(kind: type) -> str:
    module = class_attribute(kind, "__module__")
    return module.partition(".")[0] if type(module) is str else ""


def _is_code(member: Any) -> bool:
    return class_attribute(type(member), "__get__") is not None


class _Walk:
    def __init__(self, roots: dict[str, Any]) -> None:
        self.outline = Outline()
        self._queue = deque(roots.items())
        self._named = set(_ENTRIES)
        self._strings: set[str] = set()
        self._unnamed: dict[str, list[tuple[str, Any]]] = defaultdict(list)
        self._tables: list[tuple[str, dict[str, Any]]] = []
        self._opened: dict[int, Any] = {}
        self._defaults: dict[int, dict[str, Any]] = {}
        self._bytes_read = 0

    def run(self) -> Outline:
        marks = self.outline.marks
        for _ in range(_MOST_PARTS):
            while self._tables and not self._queue:
                self._open_table(*self._tables.pop())
            if not self._queue:
                return self.outline
            name, value = self._queue.popleft()
            marks.setdefault(name, self._visit(name, value))
        self.outline.is_whole = False
        return self.outline

    def _offer(self, word: str, name: str, value: Any) -> None:
        """It is followed once some code names it."""
        if word in self._named:
            self._queue.append((name, value))
        else:
            self._unnamed[word].append((name, value))

    def _note_named(self, words: Iterable[str]) -> None:
        for word in words:
            if word not in self._named:
                self._named.add(word)
                self._queue += self._unnamed.pop(word, ())

    def _is_new(self, value: Any) -> bool:
        is_new = id(value) not in self._opened
        self._opened[id(value)] = value
        return is_new

    def _visit(self, name: str, value: Any) -> int:
        """An equal object in another's place has the same mark, where equality can be seen."""
        kind = type(value)
        if (mark := self._mark_of_plain(value)) is not None:
            return mark
        if kind is FunctionType:
            self._open_function(name, value)
            return id(value.__code__)
        if is_among(kind, _HELD_BY):
            self._queue += ((f"{name}.{each}", getattr(value, each)) for each in _HELD_BY[kind])
            return id(kind)
        if kind is ModuleType or issubclass(kind, type):
            self._open_scope(name, value)
            return id(value)
        if kind is BuiltinFunctionType:
            return hash(value.__name__)
        if _package_of(kind) in _SHARED_OR_IDLE or is_a(value, "enum", "Enum") or is_a(value, "torch", "dtype"):
            return id(value)
        container = _container_of(value)
        is_native = not (container or kind.__dictoffset__ or class_attribute(kind, "__slots__"))
        if is_native or family_of(value) in ("array", "tensor", "ndarray") or is_a(value, "random", "Random"):
            self.outline.is_whole = self.outline.is_whole and _is_code(value)
            return id(value)
        if kind is not container and self._is_new(value):
            self._open_instance(name, value)
        return self._mark_of_container(name, value, container) if container else id(kind)

    def _open_function(self, name: str, function: FunctionType) -> None:
        if not self._is_new(function):
            return
        code = function.__code__
        named, variables, strings = _words_of(code)
        self._strings.update(strings)
        self._note_named((*named, *strings))
        self._queue += ((each, function.__globals__[each]) for each in variables if each in function.__globals__)
        prefix = "" if is_users(code.co_filename) else f"{name}."
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._queue += ((prefix + variable, each) for each in gc.get_referents(cell))  # An empty cell has none.
        if function.__defaults__ and not prefix:
            self._queue.append((f"{name}.__defaults__", function.__defaults__))

    def _open_scope(self, name: str, scope: Any) -> None:
        """A module or a class, if it is the user's."""
        is_module = type(scope) is ModuleType
        module = scope if is_module else sys.modules.get(class_attribute(scope, "__module__", ""))
        if _is_users_module(module) and self._is_new(scope):
            members = dict(vars(scope)) if is_module else self._defaults_of(scope)
            for word, value in members.items():
                self._offer(word, f"{name}.{word}", value)

    def _defaults_of(self, kind: type) -> dict[str, Any]:
        """The values that a class holds. Its methods are offered once, the overridden ones too."""
        if id(kind) not in self._defaults:
            values = self._defaults[id(kind)] = {}
            for base in reversed(kind.__mro__[:-1]):
                if is_among(base, _CONTAINERS):
                    continue
                for word, member in tuple(vars(base).items()):
                    if type(member) is FunctionType or _is_code(member):
                        self._offer(word, f"{base.__name__}.{word}", attributes(member).get("__wrapped__", member))
                    elif not word.startswith("__"):
                        values[word] = member
        return self._defaults[id(kind)]

    def _open_instance(self, name: str, value: Any) -> None:
        held = self._defaults_of(type(value)) | attributes(value) | slots(value)
        if is_a(value, "torch.nn", "Module") and length_of(held.get("_parameters")):
            del held["_buffers"]  # They follow the training, as its parameters do.
        else:
            self.outline.opened.add(name)
        self._note_named(each for each in ("__wrapped__",) if each in held)
        for word, each in held.items():
            if type(word) is str:
                self.outline.listed.add((name, word))
                self._offer(word, f"{name}.{word}", each)

    def _open_table(self, name: str, table: dict[str, Any]) -> None:
        """Outline a dictionary. If the user's code names some of its keys, the rest are taken to be for other code."""
        if self._strings.isdisjoint(table):
            self.outline.marks[name] = hash(tuple(table))
            for at, (key, each) in enumerate(table.items()):  # A key that no code names may be the user's data.
                self._queue.append((f"{name}[{key!r}]" if key in self._named else f"{name}[{at}]", each))
        else:
            self._queue += ((f"{name}[{key!r}]", each) for key, each in table.items() if key in self._named)

    def _mark_of_container(self, name: str, value: Any, container: Any) -> int:
        size = container.__len__(value)
        if size > _OPENED_ITEMS or container in (set, frozenset):
            return self._mark_of_items(value, _SAMPLED_ITEMS, 2)
        keys = tuple(container.__iter__(value))
        items = tuple(dict.values(value)) if container is dict else keys
        if container is dict and size and all(type(key) is str for key in keys):
            self._tables.append((name, dict(zip(keys, items, strict=False))))
            return id(dict)
        plain = [self._mark_of_plain(each) for each in items]
        self._queue += ((f"{name}[{at}]", each) for at, each in enumerate(items) if plain[at] is None)
        return hash((*plain, *(self._mark_of_item(key, 1) for key in keys if container is dict)))

    def _mark_of_items(self, value: Any, most: int, depth: int) -> int:
        container = _container_of(value)
        size = container.__len__(value)
        self.outline.is_whole = self.outline.is_whole and size <= most
        if container in (list, tuple):
            items = container.__getitem__(value, slice(None, None, max(1, -(-size // most))))
        else:
            items = tuple(islice(container.__iter__(value), most))
        if container is dict:
            items += tuple(islice(dict.values(value), most))
        marks = [self._mark_of_item(each, depth) for each in items]
        return hash((size, *(sorted(marks) if container in (set, frozenset) else marks)))

    def _mark_of_item(self, value: Any, depth: int) -> int:
        if is_scalar(value):
            return self._mark_of_scalar(value)
        if depth and _container_of(value):
            return self._mark_of_items(value, _INNER_ITEMS, depth - 1)
        self.outline.is_whole = False
        return id(value)

    def _mark_of_scalar(self, value: Any) -> int:
        """A text may be a whole corpus."""
        if is_exactly(value, str, bytes) and len(value) > _WHOLE_BYTES:
            self.outline.is_whole = False
            return hash((len(value), value[:: len(value) // _SAMPLED_ITEMS]))
        return hash(value)

    def _mark_of_plain(self, value: Any) -> int | None:
        """Of a value that holds no other objects."""
        kind = type(value)
        if is_among(kind, (*SCALARS, range, complex)):
            return self._mark_of_scalar(value)
        if is_a(value, "pathlib", "PurePath"):
            return hash(as_path(value))
        if _package_of(kind) == "numpy" and is_a(value, "numpy", "generic"):
            return hash(value.tobytes())
        torch = sys.modules["torch"]
        if kind is torch.Tensor or kind is torch.nn.Parameter:
            with torch._C.DisableTorchFunction():
                return self._mark_of_tensor(value)
        if kind is if_imported("numpy", "ndarray"):
            return self._mark_of_array(value)
        return None

    def _mark_of_tensor(self, tensor: Any) -> int:
        # It belongs to a model, which a collate function often holds for the sake of one method.
        if tensor.requires_grad or not tensor.is_cpu or tensor.is_nested or str(tensor.layout) != "torch.strided":
            self.outline.is_whole = False
            return 0
        storage = tensor.untyped_storage()
        contents = storage.data_ptr()
        if storage.is_shared():
            pass  # Its edits reach every worker.
        elif is_own_memory(storage):
            contents = self._checksum(contents, storage.nbytes())
        else:  # Another object owns this memory, which may be shared or a file.
            self.outline.is_whole = False
        return hash((contents, tensor.storage_offset(), *tensor.shape))

    def _mark_of_array(self, array: Any) -> int:
        owner = array
        while type(owner.base) is type(array):
            owner = owner.base
        if owner.flags.owndata and owner.flags.forc:
            start = owner.__array_interface__["data"][0]
            offset = array.__array_interface__["data"][0] - start
            return hash((self._checksum(start, owner.nbytes), offset, *array.shape))
        # Another object's memory may be shared, or be a file that would have to be fetched.
        if type(owner.base) is sys.modules["torch"].Tensor:
            return hash((self._mark_of_plain(owner.base), *array.shape))
        self.outline.is_whole = False
        return hash((array.__array_interface__["data"][0], *array.shape))

    def _checksum(self, address: int, size: int) -> int:
        if self._bytes_read > _MOST_BYTES:
            self.outline.is_whole = False
            return size
        self._bytes_read += size if size <= _WHOLE_BYTES else _PIECES * _PIECE_BYTES
        if size <= _WHOLE_BYTES:
            return zlib.crc32(ctypes.string_at(address, size)) if size and address else 0
        self.outline.is_whole = False
        starts = range(address, address + size - _PIECE_BYTES, size // _PIECES)
        return zlib.crc32(b"".join(ctypes.string_at(start, _PIECE_BYTES) for start in starts))


def outline_of(dataset: Any, collate: Any) -> Outline:
    """Call it in the thread that uses them, since it reads the memory of arrays."""
    return _Walk({"dataset": dataset, "collate_fn": collate}).run()
