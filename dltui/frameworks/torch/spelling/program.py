"""The part of a job's code that could have made its loader: what is on the stack, and what that calls."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from dltui.frameworks.torch.spelling.expressions import Call, Reading, name_of, read
from dltui.probe.safety import frames
from dltui.probe.safety.compiling import PROBE_PACKAGES
from dltui.probe.safety.inspecting import attributes, class_attribute, is_among, is_exactly

_DEEPEST_CALL = 4
_MOST_FUNCTIONS = 4000
_MOST_WRAPPERS = 4
_MOST_CLASSES = 64


class Place(NamedTuple):
    code: CodeType
    module: str
    """By name, so that nothing of the job's is kept alive."""
    line: int


class Stack(NamedTuple):
    places: tuple[Place, ...]
    """Innermost first."""
    is_of_making: bool
    """Whether the loader was being made. Otherwise it was being used."""

    @classmethod
    def here(cls, is_of_making: bool) -> Stack:
        places = (
            Place(each.f_code, str(each.f_globals.get("__name__")), each.f_lineno)
            for each in frames.outward(sys._getframe())
        )
        return cls(
            tuple(each for each in places if not each.module.startswith(PROBE_PACKAGES)),
            is_of_making,
        )


@dataclass(eq=False)
class Function:
    code: CodeType
    scope: dict[str, Any]
    """Its module's variables."""
    owner: type | None = None
    outer: Function | None = None
    defaults: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def reading(self) -> Reading:
        return read(self.code)

    @property
    def is_users(self) -> bool:
        return frames.is_users(self.code.co_filename)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.code.co_varnames[: self.code.co_argcount + self.code.co_kwonlyargcount]


class Site(NamedTuple):
    function: Function
    call: Call


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)


def _plain_function(value: Any) -> FunctionType | None:
    """The function inside a method's or a decorator's wrapping."""
    for _ in range(_MOST_WRAPPERS):
        if is_exactly(value, staticmethod, classmethod):
            value = value.__func__
        elif type(value) is property:
            value = value.fget
        elif type(value) is FunctionType:
            value = vars(value).get("__wrapped__", value)
    if type(value) is not FunctionType:
        return None
    return value


def function_of(value: Any, owner: type | None = None) -> Function | None:
    """A class stands for its `__init__`."""
    if is_class(value):
        return function_of(class_attribute(value, "__init__"), value)
    if (plain := _plain_function(value)) is None:
        return None
    code = plain.__code__
    last_first = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(last_first, reversed(plain.__defaults__ or ()), strict=False)) | (plain.__kwdefaults__ or {})
    return Function(code, plain.__globals__, owner, defaults=defaults)


def _classes_of(module: str) -> list[type]:
    values = tuple(attributes(sys.modules.get(module)).values())
    return [each for each in values if is_class(each) and class_attribute(each, "__module__") == module]


def _methods(kind: type) -> list[Function]:
    members = [each for each in tuple(vars(kind).values()) if not is_class(each)]
    return list(filter(None, (function_of(each, kind) for each in members)))


def _family(kind: type) -> list[type]:
    children: list[type] = type.__subclasses__(kind)
    return [kind, *(each for child in children for each in _family(child))]


def _named_in(scope: dict[str, Any], names: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Any]]:
    """What these names stand for in a module, and in the modules that they lead to."""
    seen.add(id(scope))
    for name in names:
        value = scope.get(name)
        if is_module(value):
            if id(attributes(value)) not in seen:
                yield from _named_in(attributes(value), names, seen)
        elif value is not None:
            yield name, value


def _function_at(place: Place) -> Function:
    scope = attributes(sys.modules.get(place.module))
    methods = (method for kind in _classes_of(place.module) for method in _methods(kind))
    for function in (function_of(scope.get(place.code.co_name)), *methods):
        if function and function.code is place.code:
            return function
    return Function(place.code, scope)


class Program:
    """It refers to the job's objects, so do not keep it."""

    def __init__(self, stack: Stack) -> None:
        self.functions: dict[int, Function] = {}
        """By the identity of their code."""
        self._lines = {(id(place.code), place.line) for place in stack.places}
        self._mentions: dict[int, dict[tuple[Function, str], None]] = {}
        """For a class or a function's code, the functions that name it, and by which name."""
        roots = list(map(_function_at, stack.places))
        modules = [name for name, module in sys.modules.copy().items() if is_users_module(module)]
        users_classes = [kind for module in modules for kind in _classes_of(module) if _speaks_of_loading(kind)]
        self._instances = _instances_of([*users_classes, *(each.owner for each in roots if each.owner is not None)])
        # A framework calls the user's methods by names that its code need not show.
        roots += [method for kind in users_classes if self.instances(kind) for method in _methods(kind)]
        for _ in range(_DEEPEST_CALL + 1):
            roots = [callee for each in roots for callee in self._take_in(each)]

    def instances(self, kind: type | None) -> list[Any]:
        """Known for the user's classes that load, for those with a method on the stack, and for argparse's parsers."""
        return [each for own, found in self._instances if is_among(kind, own.__mro__) for each in found]

    def _take_in(self, function: Function) -> list[Function]:
        """Returns the functions that it may call."""
        code = function.code
        if id(code) in self.functions or len(self.functions) >= _MOST_FUNCTIONS:
            return []
        self.functions[id(code)] = function
        callees = []
        for constant in code.co_consts:
            if type(constant) is CodeType and code.co_name != "<module>":
                self._mentions.setdefault(id(constant), {})[function, constant.co_name] = None
                callees.append(Function(constant, function.scope, outer=function))
        for name, value, owner in self._named_by(function):
            if is_class(value):
                self._mentions.setdefault(id(value), {})[function, name] = None
            if callee := function_of(value, owner):
                self._mentions.setdefault(id(callee.code), {})[function, name] = None
                callees.append(callee)
                if is_class(value) and callee.is_users:
                    callees += _methods(value)
        return callees

    def _named_by(self, function: Function) -> Iterator[tuple[str, Any, type | None]]:
        names = function.code.co_names
        for name, value in _named_in(function.scope, names, set()):
            yield name, value, None
        for kind, _ in self._instances:
            if is_among(function.owner, kind.__mro__):
                for name in names:
                    yield name, class_attribute(kind, name), kind

    def mentioning(self, target: type | CodeType) -> list[Function]:
        return list(dict.fromkeys(function for function, _ in self._mentions.get(id(target), ())))

    def calls_of(self, target: type | CodeType) -> list[Site]:
        return [
            Site(function, call)
            for function, name in self._mentions.get(id(target), ())
            for call in function.reading.calls
            if name_of(call.callee) == name
        ]

    def is_under_way(self, site: Site) -> bool:
        return (id(site.function.code), site.call.line) in self._lines

    def users_functions(self) -> list[Function]:
        return [each for each in self.functions.values() if each.is_users]


def is_users_module(module: object) -> bool:
    file = attributes(module).get("__file__")
    return type(file) is str and frames.is_users(file)


def _speaks_of_loading(kind: type) -> bool:
    names = (name for method in _methods(kind) for name in (method.code.co_name, *method.code.co_names))
    return any("loader" in name.lower() for name in names)


def _instances_of(kinds: list[type]) -> list[tuple[type, list[Any]]]:
    """One pass over the heap. `gc.get_objects` would also take hold of tuples that another thread is still building."""
    parser = attributes(sys.modules.get("argparse")).get("ArgumentParser")
    wanted = {id(each): each for kind in (*kinds, parser) if kind is not None for each in _family(kind)}
    found: dict[int, list[Any]] = {}
    # The pass compares every reference with every class, so its time grows with their number.
    for each in gc.get_referrers(*list(wanted.values())[-_MOST_CLASSES:]):
        if id(type(each)) in wanted:
            found.setdefault(id(type(each)), []).append(each)
    return [(wanted[key], instances) for key, instances in found.items()]
