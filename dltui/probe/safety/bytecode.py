"""What a frame's line says, as its code object tells it. The source file is not read, as its storage may hang."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from types import CodeType, FrameType
from typing import NamedTuple

from dltui.probe.safety.code_cache import cached_by_code

_MOST_STEPS = 200  # no statement that names a loader is longer
_STORES = ("STORE_NAME", "STORE_FAST", "STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
_ENDS_A_VALUE = ("POP_TOP", "RETURN_", "YIELD_", "UNPACK_", "GET_ITER", "FOR_ITER")
_TAKES_NAMES = ("BUILD_CONST_KEY_MAP", "CALL_FUNCTION_KW", "CALL_KW")
_LOOKS_UP = ("LOAD_ATTR", "LOAD_METHOD")
_NAMING = frozenset((*dis.hasname, *dis.haslocal, *dis.hasfree))
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class Step(NamedTuple):
    name: str
    words: tuple[str, ...]
    """The names or strings that it uses."""
    offset: int
    line: int | None
    growth: int
    """Of the stack."""
    jumps_to: int | None


def _words(code: CodeType, instruction: dis.Instruction) -> tuple[str, ...]:
    if instruction.opcode in dis.hasconst:
        value = code.co_consts[instruction.arg or 0]
    elif instruction.opcode in _NAMING:
        value = instruction.argval
    else:
        return ()
    if type(value) is tuple:
        return tuple(each if type(each) is str else "" for each in value)
    return (value,) if type(value) is str else ()


@cached_by_code
def steps_of(code: CodeType) -> list[Step]:
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    return [
        Step(
            each.opname,
            _words(code, each),
            each.offset,
            lines.get(each.offset),
            dis.stack_effect(each.opcode, each.arg, jump=False),
            each.argval if each.opcode in _JUMPS else None,
        )
        for each in dis.get_instructions(code)
        if each.opname != "EXTENDED_ARG"
    ]


@cached_by_code
def _steps_on(code: CodeType, line: int | None) -> list[Step]:
    return [step for step in steps_of(code) if step.line == line]


def words_on(code: CodeType, line: int | None) -> list[str]:
    """The names and strings of a line. Those that it assigns to come first, as they do in its text."""
    steps = sorted(_steps_on(code, line), key=lambda step: not step.name.startswith(_STORES))
    return [word for step in steps for word in step.words]


def words_of_call(frame: FrameType) -> list[str]:
    """Those of the call that a frame is in, from the name of what it calls to its last argument."""
    steps = [step for step in _steps_on(frame.f_code, frame.f_lineno) if step.offset <= frame.f_lasti]
    words: list[str] = []
    growth = 0
    for step in reversed(steps):
        words[:0] = step.words
        growth += step.growth
        if growth > 0:  # These steps leave its result on the stack, and need nothing from before.
            break
    return words


def lookups_on(code: CodeType, line: int | None) -> list[tuple[str, str]]:
    """Each `owner.attribute` of a line."""
    pairs = pairwise(_steps_on(code, line))
    return [(owner.words[-1], step.words[0]) for owner, step in pairs if owner.words and step.name in _LOOKS_UP]


def _steps_after(frame: FrameType) -> Iterator[Step]:
    """Those that take its call's result further. They skip the other branch of a conditional expression."""
    later, resumes_at = [step for step in steps_of(frame.f_code) if step.offset > frame.f_lasti], 0
    for step in takewhile(lambda step: not step.name.startswith(_ENDS_A_VALUE), later[:_MOST_STEPS]):
        if step.offset >= resumes_at:
            if step.name == "JUMP_FORWARD":
                resumes_at = step.jumps_to or 0
            yield step


def _target(steps: Sequence[Step]) -> list[str]:
    """The words of the assignment that ends these steps. An attribute or an item is named with its owner."""
    count = {"STORE_ATTR": 2, "STORE_SUBSCR": 3}.get(steps[-1].name, 1)
    return [*(word for step in steps[-count:-1] for word in step.words), *steps[-1].words[:1]]


def names_for_result(frame: FrameType) -> list[str]:
    """What the result of the call that a frame is in will be known as: a keyword, a dict's key, or a variable."""
    steps, above = list(_steps_after(frame)), 0
    names: list[str] = []
    for at, step in enumerate(steps):
        if step.name.startswith(_STORES):
            if step.line != frame.f_lineno:
                return names
            return names + _target(steps[: at + 1])
        is_of_names = step.name == "KW_NAMES" or any(each.name in _TAKES_NAMES for each in steps[at + 1 : at + 2])
        if is_of_names and above < len(step.words):
            names.append(step.words[-1 - above])
        # How many values lie above the result on the stack. What is made from the result takes its place.
        above = max(0, above + step.growth)
    return names
