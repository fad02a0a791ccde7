"""What a line of code takes as its inputs, read from its code object and looked up without running anything."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from types import CodeType
from typing import Any, NamedTuple

from dltui.probe.safety.code_cache import cached_by_code
from dltui.probe.safety.inspecting import attributes, family_of

_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "STORE_FAST_LOAD_FAST")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CALLING = ("PRECALL", "CALL", "PUSH_NULL")
_SEARCHING_METHODS = ("index", "count", "isin", "query")
# Each of these goes through the whole of a list or a dictionary that it is given.
_GOING_THROUGH = ("list", "tuple", "set", "sorted", "sum", "min", "max", "array", "asarray", "tensor", "unique")
_MISSING = object()

_Instructions = list[dis.Instruction]


class Operand(NamedTuple):
    """Such as `self.table["boxes"]`."""

    variable: str
    path: tuple[str, ...]
    """Attributes and constant keys."""
    use: str
    """`loop` if the line iterates over it, `compare` if it compares it as a whole, `search` if it looks for a value
    in it, `pass` if it passes it to a function that goes through all of it, and otherwise empty."""

    def resolve(self, own: Mapping[str, Any], module: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """The name and value of as much of it as is plainly stored. Nothing, if the variable is unset or built in."""
        name, value = self.variable, own.get(self.variable, _MISSING)
        if value is _MISSING and (value := module.get(name, _MISSING)) is _MISSING:
            return
        for part in self.path:
            is_dict = family_of(value) == "dict"
            inner = dict.get(value if is_dict else attributes(value), part, _MISSING)
            if inner is _MISSING:
                break
            name += f"[{part!r}]" if is_dict else f".{part}"
            value = inner
        yield name, value


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


def _path(steps: _Instructions) -> tuple[list[str], _Instructions]:
    """The attributes and constant keys that these steps begin with, and the steps after them."""
    path = []
    while steps:
        if steps[0].opname in _ATTRIBUTES:
            used = 1
        elif steps[0].opname == "LOAD_CONST" and type(steps[0].argval) is str and any(map(_is_subscript, steps[1:2])):
            used = 2
        else:
            break
        path.append(steps[0].argval)
        steps = steps[used:]
    return path, steps


def _use(path: list[str], before: _Instructions, following: _Instructions) -> str:
    def first_after(*passed: str) -> str:
        return next((step.opname for step in dropwhile(lambda step: step.opname.startswith(passed), following)), "")

    if first_after(*_CALLING) == "GET_ITER":
        return "loop"
    if first_after() == "CONTAINS_OP" or (path and path[-1] in _SEARCHING_METHODS):
        return "search"
    if first_after("LOAD_") == "COMPARE_OP":
        return "compare"
    callee = next((step.argval for step in reversed(before) if step.opname != "PUSH_NULL"), None)
    is_called = bool(following) and following[0].opname.startswith(_CALLING)
    if is_called and callee in _GOING_THROUGH:
        return "pass"
    return ""


class LineFacts(NamedTuple):
    operands: list[Operand]
    iterates: bool
    """Whether it takes values from an iterator, which is an input that cannot be seen."""


@cached_by_code
def facts_of(code: CodeType, line: int) -> LineFacts:
    spans = [range(start, end) for start, end, number in code.co_lines() if number == line]
    steps = [step for step in dis.get_instructions(code) if any(step.offset in span for span in spans)]
    operands = []
    for at, step in enumerate(steps):
        if step.opname.startswith(_VARIABLES):
            *others, last = step.argval if type(step.argval) is tuple else (step.argval,)
            path, following = _path(steps[at + 1 :])
            operands += [Operand(name, (), "") for name in others]
            operands.append(Operand(last, tuple(path), _use(path, steps[:at], following)))
    return LineFacts(operands, any(step.opname == "FOR_ITER" for step in steps))
