"""Everything that a dataset can reach: attributes, items, closures, and the globals that the user's functions name.

None of the job's code runs meanwhile.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Collection, Iterator
from itertools import islice
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from dltui.frameworks.torch.live.generators import Generators, global_generators, is_generator
from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import (
    SCALARS,
    are_all_scalars,
    attributes,
    class_attribute,
    family_of,
    is_a,
    is_exactly,
    is_scalar,
    slots,
    text_of,
)

Attribute = tuple[int, str]
"""The id of a class, and the name of an attribute of its instances. Both mean the same in every copy."""

_FEW = 64
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_WRAPPERS = (MethodType, BuiltinFunctionType, staticmethod, classmethod, property)
_IS_PYTHON_CLASS = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_NEVER_CHANGE = (*SCALARS, complex, range, CodeType, FrameType, ModuleType)
# These fill caches as they are used, and hold nothing that a batch is made of.
_WITH_CACHES = (("pathlib", "PurePath"), ("logging", "Logger"), ("logging", "Handler"), ("weakref", "ref"))


class Part(NamedTuple):
    value: Any
    name: str
    """How the user would write it, such as `dataset.transform.size`."""
    way: tuple[Attribute, ...] = ()
    """The attributes that lead to it."""
    is_native: bool = False
    """Whether it lies inside an object of native code."""
    is_in_transform: bool = False
    """Whether it lies inside something that has a random generator, and is no dataset."""

    def below(self, value: Any, step: str) -> Part:
        return Part(value, self.name + step, self.way, self.is_native, self.is_in_transform)

    def attribute(self, value: Any, name: str) -> Part:
        return self.below(value, f".{name}")._replace(way=(*self.way, (id(type(self.value)), name)))


def container_of(value: Any) -> Any:
    """The built-in container that it is one of, or None."""
    return next((each for each in _CONTAINERS if issubclass(type(value), each)), None)


def items_of(value: Any, most: int) -> tuple[Any, ...]:
    """A container's first values."""
    container = container_of(value)
    return tuple(islice(dict.values(value) if container is dict else container.__iter__(value), most))


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if type(each) is CodeType)
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _is_users_module(value: Any) -> bool:
    return type(value) is ModuleType and is_users(vars(value).get("__file__") or "<frozen")


def _variables_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        for value in gc.get_referents(cell):  # An empty cell has none.
            found[name] = value
    if is_users(function.__code__.co_filename):
        names = _names_in(function.__code__)
        scopes = deque([("", function.__globals__)])
        while scopes:
            prefix, scope = scopes.popleft()
            for name in filter(scope.__contains__, names):
                found.setdefault(prefix + name, scope[name])
                if _is_users_module(scope[name]) and prefix.count(".") < 2:
                    scopes.append((f"{prefix}{name}.", vars(scope[name])))
    return found


def _runs_users_code(member: Any) -> bool:
    """It is a method, a property or a cache."""
    held = (member, *attributes(member).values(), *gc.get_referents(member)[:_FEW])
    return any(type(each) is FunctionType and is_users(each.__code__.co_filename) for each in held)


def _members_of(kind: type) -> dict[str, Any]:
    """Of a library's functions, nothing is followed: they would lead to all of the library."""
    found = {}
    for name, member in tuple(vars(kind).items()):
        if class_attribute(type(member), "__get__") is None:
            is_wanted = not name.startswith(("__", "_abc_"))
        else:
            is_wanted = name != "__init__" and _runs_users_code(member)
        if is_wanted:
            found[name] = member
    return found


def named_values_of(value: Any) -> dict[str, Any]:
    """A function's variables, a class's members, or an instance's attributes."""
    if type(value) is FunctionType:
        return _variables_of(value)
    if issubclass(type(value), type):
        return _members_of(value)
    return attributes(value) | slots(value)


def native_parts_of(value: Any) -> tuple[Any, ...]:
    """What an object keeps where Python's attributes do not show it, as a generator or a DataFrame does."""
    if container_of(value) or issubclass(type(value), (type, FunctionType)):
        return ()
    known = {id(each) for each in (type(value), attributes(value), *named_values_of(value).values())}
    return tuple(each for each in gc.get_referents(value)[:_FEW] if id(each) not in known)


def is_array(value: Any) -> bool:
    is_buffer = is_a(value, "array", "array") or is_a(value, "ctypes", "Array") or is_a(value, "ctypes", "_SimpleCData")
    return is_buffer or type(value) is bytearray or family_of(value) in ("tensor", "ndarray")


def _can_change(value: Any) -> bool:
    if issubclass(type(value), _NEVER_CHANGE) or any(is_a(value, *each) for each in _WITH_CACHES):
        return False
    if issubclass(type(value), type):
        return bool(value.__flags__ & _IS_PYTHON_CLASS)
    if type(value) is tuple and len(value) < _FEW:
        return any(map(_can_change, value))
    return not is_a(value, "numpy", "generic")


def _is_random_transform(value: Any) -> bool:
    kind = type(value)
    is_dataset = class_attribute(kind, "__getitem__") and not callable(value)
    if is_dataset or kind is FunctionType:
        return False
    shared = (each for base in kind.__mro__[:-1] for each in vars(base).values())
    return any(map(is_generator, attributes(value).values())) or any(map(is_generator, shared))


class Walk:
    """Gives each part once, the nearest first. A long container's later items come last, if there is room."""

    def __init__(self, roots: dict[str, Any], left_out: Collection[Attribute], most: int) -> None:
        self.generators: Generators = {}
        self.is_complete = True
        self._left_out = left_out
        self._room = most
        self._seen = {id(each): each for each in global_generators().values()}
        self._near = deque(Part(value, name) for name, value in roots.items())
        self._far: deque[Part] = deque()

    def __iter__(self) -> Iterator[Part]:
        while self._near or self._far:
            part = (self._near or self._far).popleft()
            if id(part.value) in self._seen or not _can_change(part.value):
                continue
            self._seen[id(part.value)] = part.value
            if is_generator(part.value):
                self._add_generator(part)
            elif self._room:
                self._room -= 1
                if not part.is_in_transform and part.way and _is_random_transform(part.value):
                    part = part._replace(is_in_transform=True)
                yield part
                self._look_into(part)
            else:
                self.is_complete = False

    def _add_generator(self, part: Part) -> None:
        name = part.name
        if name in self.generators:
            name = f"{name} ({len(self.generators)})"
        self.generators[name] = part.value

    def _look_into(self, part: Part) -> None:
        value = part.value
        if is_array(value):
            return
        if type(value) is FunctionType:
            self._near += (Part(each, name, part.way) for name, each in _variables_of(value).items())
            self._near += (part.below(each, "") for each in value.__defaults__ or ())
        elif issubclass(type(value), type):
            self._near += (part.below(each, f".{name}") for name, each in _members_of(value).items())
            self._near += (part.below(base, "") for base in value.__bases__)
        else:
            self._look_into_instance(part)

    def _look_into_instance(self, part: Part) -> None:
        value = part.value
        for name, each in named_values_of(value).items():
            if (id(type(value)), name) not in self._left_out:
                self._near.append(part.attribute(each, name))
        self._near.append(part.below(type(value), ""))
        if container_of(value):
            self._look_into_container(part)
        is_native = part.is_native or not (is_exactly(value, *_WRAPPERS) or is_a(value, "functools", "partial"))
        self._near += (part.below(each, "")._replace(is_native=is_native) for each in native_parts_of(value))

    def _look_into_container(self, part: Part) -> None:
        container = container_of(part.value)
        size = container.__len__(part.value)
        taken = size if size + len(self._far) <= self._room else _FEW
        items = items_of(part.value, taken)
        keys = islice(dict.keys(part.value), taken) if container is dict else range(taken)
        if taken < size and not are_all_scalars(items):
            self.is_complete = False
        for position, (key, item) in enumerate(zip(keys, items, strict=False)):
            if not is_scalar(item):
                queue = self._near if position < _FEW else self._far
                queue.append(part.below(item, f"[{text_of(key)[:40]}]"))
