"""What the code that has asked for a batch can do with it, as its code object tells."""

from __future__ import annotations

import dis
import inspect
import sys
from itertools import groupby, takewhile
from types import CodeType
from typing import NamedTuple

from dltui.probe.safety import frames
from dltui.probe.safety.bytecode import Step, steps_of, words_on
from dltui.probe.safety.code_cache import cached_by_code
from dltui.probe.safety.compiling import HOOK_FILE, PROBE_PACKAGES
from dltui.probe.safety.source import SourceLine

_MOST_STEPS = 400
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")
_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")
_GOES_ROUND = ("JUMP_BACKWARD", "JUMP_ABSOLUTE")
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Taker(NamedTuple):
    line: SourceLine
    """The condition that skips the rest of the loop, or else the line that asks for the batch."""
    may_drop: bool
    """Whether it can go on to the next batch before it has put this one to any use."""
    holds: bool
    """Whether its variables keep each batch that reaches them until the next one comes."""
    skips_a_use: bool = False
    """Whether a `continue` passes over code that hands the batch to something. A loop that only times has none."""


def _reads(statement: list[Step], names: set[str]) -> bool:
    return any(step.name.startswith(_LOADS) and not names.isdisjoint(step.words) for step in statement)


def _stored(statement: list[Step]) -> set[str]:
    return {
        word
        for step in statement
        if step.name.startswith(_STORES)
        for word in (step.words[:1] if "LOAD" in step.name else step.words)
    }


def _is_condition(statement: list[Step]) -> bool:
    return any(step.name.startswith("POP_JUMP") for step in statement)


def _goes_round(statement: list[Step]) -> bool:
    return any(step.name in _GOES_ROUND for step in statement)


def _first_use(statements: list[list[Step]], names: set[str]) -> tuple[int, bool]:
    """Its position, or the end, and whether it does more than add up. Making other variables of a batch is no use."""
    for at, statement in enumerate(statements):
        if _reads(statement, names) and not _is_condition(statement):
            made = _stored(statement)
            if not made or _reads(statement, made - names):
                return at, not made
            names = names | made
    return len(statements), False


def _way_round(body: list[Step], names: set[str], own_line: int) -> tuple[int | None, bool]:
    """The line that can skip the batch, which is None if it is used first, and `Taker.skips_a_use`."""
    statements = [list(steps) for _, steps in groupby(body, lambda step: step.line)]
    used_at, is_handed_on = _first_use(statements, names)
    condition = None
    for statement in statements[:used_at]:
        if _is_condition(statement):
            condition = statement[0].line
        if _goes_round(statement):
            return condition or own_line, bool(condition) and len(statement) == 1 and is_handed_on
    return own_line if condition else None, False


def _end_of_loop(code: CodeType, offset: int) -> int:
    """Of the `for` loop that asks for its next item there, or else of the whole code."""
    raw = code.co_code
    if raw[offset] != dis.opmap["FOR_ITER"]:
        return len(raw)
    high = raw[offset - 1] if raw[offset - 2] == dis.EXTENDED_ARG else 0
    return offset + 4 + 2 * (high << 8 | raw[offset + 1])


@cached_by_code
def _taker_at(code: CodeType, offset: int, line: int) -> Taker:
    steps = steps_of(code)
    if any(step.offset == offset and step.name == "PRECALL" for step in steps):  # Python 3.11 may call from this one.
        offset = next(step.offset for step in steps if step.offset > offset)
    end = _end_of_loop(code, offset)
    later = [step for step in steps if offset < step.offset < end][:_MOST_STEPS]
    if later and later[0].name == "POP_TOP":
        return Taker(SourceLine(code.co_filename, line), True, False)
    targets = list(takewhile(lambda step: step.name.startswith(("UNPACK_", *_STORES)), later))
    names, body = _stored(targets), later[len(targets) :]
    if targets and "LOAD" in targets[-1].name:  # Python 3.13 joins a store with the next load.
        body.insert(0, targets[-1]._replace(name="LOAD_FAST", words=targets[-1].words[1:]))
    if len(names) > 1 and "enumerate" in words_on(code, line):
        names.discard(next(step.words[0] for step in targets if step.words))
    skipping, skips_a_use = _way_round(body, names, line) if names else (None, False)
    deletes = any(step.name.startswith("DELETE_") for step in body)
    holds = bool(names) and names.isdisjoint(_stored(body)) and not deletes
    return Taker(SourceLine(code.co_filename, skipping or line), skipping is not None, holds, skips_a_use)


def present_taker() -> Taker | None:
    """Generators and other iterators that only pass the batch on are skipped. They may pass on a copy."""
    is_direct = True
    for frame in frames.outward(sys._getframe(1)):
        code = frame.f_code
        if code.co_filename == HOOK_FILE or str(frame.f_globals.get("__name__")).startswith(PROBE_PACKAGES):
            continue
        passes_on = code.co_flags & _YIELDS or code.co_name == "__next__"
        if not passes_on or frames.is_users(code.co_filename):
            taker = _taker_at(code, frame.f_lasti, frame.f_lineno or code.co_firstlineno)
            if not passes_on or (taker.may_drop and taker.line.number != frame.f_lineno):
                return taker._replace(holds=taker.holds and is_direct)
        is_direct = False
    return None
