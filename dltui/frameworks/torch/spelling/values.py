"""What an expression of the job's code may stand for: other expressions, and objects that are alive now."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from dltui.frameworks.torch.spelling.expressions import (
    UNKNOWN,
    Call,
    Either,
    Expression,
    Field,
    Literal,
    Table,
    Variable,
    name_of,
)
from dltui.frameworks.torch.spelling.program import Function, Program, Site, is_class
from dltui.probe.safety.inspecting import attributes, class_attribute, family_of

DEEPEST = 12
_DEEPEST_ALIAS = 4
ABSENT = Expression()
"""An argument that a call does not give."""


class Written(NamedTuple):
    function: Function
    expression: Expression


def field_of(holder: Any, name: str) -> Any:
    """`UNKNOWN` if it has none."""
    if family_of(holder) == "dict" and dict.__contains__(holder, name):
        return dict.__getitem__(holder, name)
    if is_class(holder):
        return class_attribute(holder, name, UNKNOWN)
    return attributes(holder).get(name, class_attribute(type(holder), name, UNKNOWN))


def _is_same(one: Expression, other: Expression) -> bool:
    if isinstance(one, Field) and isinstance(other, Field):
        return one.name == other.name and _is_same(one.owner, other.owner)
    return isinstance(one, Variable) and isinstance(other, Variable) and vars(one) == vars(other)


def _is_self(function: Function, variable: Variable) -> bool:
    return function.owner is not None and function.parameters[:1] == (variable.name,) == ("self",)


class Values:
    def __init__(self, program: Program, is_for_another: Callable[[Iterable[str]], bool]) -> None:
        """`is_for_another` says whether these names speak of another loader, such as the validation's."""
        self.program, self._is_for_another = program, is_for_another

    def narrowed(self, sites: list[Site]) -> list[Site]:
        """Those of these calls that can have led to this loader."""
        under_way = list(filter(self.program.is_under_way, sites))
        return under_way or [each for each in sites if not self._is_for_another(_names_at(each))] or sites

    def assigned(self, function: Function, variable: Variable) -> list[Written]:
        searched = [function]
        if variable.is_global:
            searched = [each for each in self.program.functions.values() if each.scope is function.scope]
            searched = [each for each in searched if variable.name in each.code.co_names]
        elif variable.name in function.code.co_freevars and function.outer:
            searched.append(function.outer)
        return [
            Written(each, value)
            for each in searched
            for target, value in each.reading.assignments
            if _is_same(target, variable)
        ]

    def callers(self, function: Function) -> list[Site]:
        return self.narrowed(self.program.calls_of(function.code))

    def given(self, site: Site, callee: Function, parameter: str) -> list[Written]:
        """What a call may pass for one parameter, which can be `ABSENT`."""
        positional = [each for each in callee.parameters[: callee.code.co_argcount] if each not in ("self", "cls")]
        arguments = site.call.arguments
        if arguments and parameter in positional[: len(arguments)]:
            return [Written(site.function, arguments[positional.index(parameter)])]
        found = self.entries(site.function, site.call.keywords, parameter)
        can_take_it = parameter in callee.parameters or callee.code.co_flags & inspect.CO_VARKEYWORDS
        return found or [Written(site.function, ABSENT if can_take_it and arguments is not None else UNKNOWN)]

    def entries(self, function: Function, table: Expression, key: str, depth: int = 0) -> list[Written]:
        """What a dictionary may hold under this key. It is empty if the key is surely not there."""
        parts: list[Written] = []
        if depth > DEEPEST:
            return [Written(function, UNKNOWN)]
        if isinstance(table, Table):
            if key in table.entries:
                return [Written(function, table.entries[key])]
            parts = [Written(function, each) for each in table.merged]
        elif isinstance(table, Either):
            parts = [Written(function, each) for each in table.options]
        elif isinstance(table, Call) and name_of(table.callee) in ("dict", "update") and table.arguments is not None:
            parts = [Written(function, each) for each in (*table.arguments, table.keywords)]
        elif isinstance(table, Variable) and (parts := self.assigned(function, table)):
            parts += _additions(function, table)
        else:
            return [Written(function, UNKNOWN)]
        return [each for part in parts for each in self.entries(*part, key, depth + 1)]

    def sources(self, function: Function, variable: Variable) -> list[Written]:
        """All that is assigned to a variable or passed for it."""
        found = self.assigned(function, variable)
        if not variable.is_global and variable.name in function.parameters:
            found += [each for site in self.callers(function) for each in self.given(site, function, variable.name)]
        return found

    def objects(self, function: Function, expression: Expression, depth: int = 0) -> list[Any]:
        """A running function's variables are not read: before Python 3.13 that would keep their values alive."""
        found: list[Any] = []
        if isinstance(expression, Field):
            found = [field_of(each, expression.name) for each in self.objects(function, expression.owner, depth)]
        elif isinstance(expression, Either):
            found = [each for option in expression.options for each in self.objects(function, option, depth)]
        elif isinstance(expression, Variable) and expression.is_global:
            found = [function.scope.get(expression.name, UNKNOWN)]
        elif isinstance(expression, Variable) and _is_self(function, expression):
            found = self.program.instances(function.owner)
        elif isinstance(expression, Variable) and depth < _DEEPEST_ALIAS:
            found = [each for source in self.sources(function, expression) for each in self.objects(*source, depth + 1)]
        return [each for each in found if each is not UNKNOWN]


def _additions(function: Function, table: Variable) -> list[Written]:
    """By `table[key] = value` and by `table.update(...)`."""
    added: list[Expression] = [
        Table({target.name: value})
        for target, value in function.reading.assignments
        if isinstance(target, Field) and _is_same(target.owner, table)
    ]
    added += [call for call in function.reading.calls if _is_same(call.callee, Field(table, "update"))]
    return [Written(function, each) for each in added]


def _names_at(site: Site) -> Iterator[str]:
    """What the call's result, its first argument and its function are called."""
    function, call = site
    yield from (name_of(target) for target, value in function.reading.assignments if value is call)
    for first in (call.arguments or [call.keywords.entries.get("dataset", UNKNOWN)])[:1]:
        yield first.value if isinstance(first, Literal) and type(first.value) is str else name_of(first)
    if "loader" in function.code.co_name.lower():
        yield function.code.co_name
