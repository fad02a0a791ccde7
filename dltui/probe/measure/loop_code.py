"""What the code that has asked for a batch can do with it, as its code object tells."""

from __future__ import annotations

import inspect
import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, groupby, islice, pairwise, takewhile
from types import CodeType
from typing import NamedTuple

from dltui.probe.safety import frames
from dltui.probe.safety.bytecode import Step, steps_of, words_on
from dltui.probe.safety.code_cache import cached_by_code
from dltui.probe.safety.compiling import HOOK_FILE, PROBE_PACKAGES
from dltui.probe.safety.source import SourceLine

MOST_CODE_BYTES = 1 << 16
"""A few thousand lines. Reading more would hold the job up for over a tenth of a second."""
_MOST_STATEMENTS = 200
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")
_TARGETS = ("UNPACK_", *_STORES)
_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_CLOSURE", "STORE_FAST_LOAD_FAST")
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")
_LEAVES = ("RETURN_", "RAISE_", "RERAISE")
_COLLECTS = frozenset(("append", "appendleft", "extend", "put", "put_nowait"))
_COUNTING = ("len", "list", "tuple")
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Taker(NamedTuple):
    line: SourceLine
    """The condition that skips the rest of the loop, or else the line that asks for the batch."""
    may_drop: bool = False
    """Whether it can go on to the next batch before it has put this one to any use."""
    may_ignore: bool = False
    """Whether it can do so without even making another variable of it."""
    holds: bool = False
    """Whether its variables keep each batch that reaches them until the next one comes."""
    hands_on: bool = False
    """Whether it may hand the batch to something. A loop that only times its loader does not."""
    winds_forward: bool = False
    """Whether it drops batches on its way to code that hands them on."""
    collects: bool = False
    """Whether it may put the batch, or a copy, into a list or a queue."""
    returns: bool = False
    """Whether it may leave the batch to its caller."""
    only_yields: bool = False
    """Whether it yields each batch that it keeps, and tests nothing that it has made of one, as packing would."""
    only_counts: bool = False
    """Whether it makes a list of the batches only to take its length."""


class _Way(NamedTuple):
    """One way through the code, from the asking for a batch to its first use or to the next asking."""

    at: int
    names: frozenset[str]
    """The variables that hold the batch, or what was made of it."""
    condition: int | None = None
    """The line of the last one that was passed."""
    last: tuple[Step, ...] = ()
    tests_a_result: bool = False


def _reads(statement: tuple[Step, ...], names: frozenset[str]) -> bool:
    return any(step.name.startswith(_LOADS) and not names.isdisjoint(step.words) for step in statement)


def _stored(statement: tuple[Step, ...]) -> frozenset[str]:
    return frozenset(
        word
        for step in statement
        if step.name.startswith(_STORES)
        for word in (step.words[:1] if "LOAD" in step.name else step.words)
    )


def _is_use(statement: tuple[Step, ...], names: frozenset[str]) -> bool:
    """Testing a batch is no use of it, and nor is making other variables of it. Adding it to one is."""
    if not _reads(statement, names) or _is_condition(statement):
        return False
    made = _stored(statement)
    return not made or _reads(statement, made - names)


def _is_condition(statement: tuple[Step, ...]) -> bool:
    return statement[-1].name.startswith("POP_JUMP")


def _is_continue(steps: list[Step], statement: tuple[Step, ...]) -> bool:
    """The jump at the end of a loop has no line to itself."""
    line = statement[-1].line
    return line is not None and all(step.name in _ALWAYS_JUMPS for step in steps if step.line == line)


def _statement_at(steps: list[Step], start: int, asking: int) -> tuple[Step, ...]:
    """The steps that run in a row from there, on one line."""
    end = start + 1
    while end < len(steps) and end != asking and steps[end].line == steps[start].line:
        if steps[end - 1].jumps_to is not None or steps[end - 1].name.startswith(_LEAVES):
            break
        end += 1
    return tuple(steps[start:end])


def _ways(steps: list[Step], asking: int, start: _Way) -> Iterator[_Way]:
    """Each as it ends: at `asking` if it has gone round without a use, and otherwise with the use as its `last`."""
    offsets = [step.offset for step in steps]
    pending, seen = [start], set[tuple[int, frozenset[str]]]()
    while pending and len(seen) < _MOST_STATEMENTS:
        way = pending.pop()
        if way.at == asking:
            yield way
            continue
        if way.at >= len(steps) or (way.at, way.names) in seen:
            continue
        seen.add((way.at, way.names))
        statement = _statement_at(steps, way.at, asking)
        last, after = statement[-1], way.at + len(statement)
        if _is_use(statement, way.names):
            yield way._replace(last=statement)
            continue
        if _reads(statement, way.names):
            way = way._replace(names=way.names | _stored(statement))
        if _is_condition(statement):
            tests_a_result = way.tests_a_result or _reads(statement, way.names - start.names)
            way = way._replace(condition=last.line, tests_a_result=tests_a_result)
        if last.name != "FOR_ITER":
            way = way._replace(last=statement)
        if last.jumps_to is not None:
            pending.append(way._replace(at=bisect_left(offsets, last.jumps_to)))
        if not last.name.startswith((*_ALWAYS_JUMPS, *_LEAVES)):
            pending.append(way._replace(at=after))


def _start_of_call(steps: list[Step], call: int) -> int:
    """The position of the first of the steps that together leave only this call's result on the stack."""
    growth = accumulate(step.growth for step in steps[call::-1])
    return call - next((back for back, grown in enumerate(growth) if grown == 1), call)


def _global_in(steps: list[Step]) -> str | None:
    """The global that the first of these looks up."""
    first = next((step for step in steps if step.name != "PUSH_NULL"), None)
    return first.words[0] if first and first.name in ("LOAD_GLOBAL", "LOAD_NAME") else None


def _is_only_counted(steps: list[Step], asking: int) -> bool:
    """Whether this call collects the batches, and its result goes straight to `len`."""
    if not (steps[asking].name.startswith("CALL") and steps[asking + 1].name.startswith(("CALL", "PRECALL"))):
        return False
    start = _start_of_call(steps, asking)
    return _global_in(steps[start:]) in ("list", "tuple") and _global_in(steps[:start][::-1]) == "len"


def _body_of(steps: list[Step], asking: int) -> tuple[Step, ...]:
    """Of the `for` loop that asks for its next item there, or else the rest of the code."""
    end = steps[asking].jumps_to
    return tuple(takewhile(lambda step: end is None or step.offset < end, steps[asking + 1 :]))


def _is_taken_up_later(code: CodeType, asking: int, line: int) -> bool:
    """Whether a later line passes on the iterator that this one winds forward, or hands its batches on."""
    steps = steps_of(code)
    names = frozenset(words_on(code, line)) - {"next"}
    later = (step for step in steps[asking:] if (step.line or 0) > line)
    for number, group in islice(groupby(later, lambda step: step.line), _MOST_STATEMENTS):
        statement = tuple(group)
        if not _reads(statement, names):
            continue
        for step, following in pairwise(statement):
            if step.words and following.name in ("GET_YIELD_FROM_ITER", "RETURN_VALUE"):
                return True
            is_asking = step.name.startswith(("FOR_ITER", "CALL")) and following.name.startswith(_TARGETS)
            if is_asking and taker_at(code, step.offset, number or line).hands_on:
                return True
    return False


@cached_by_code
def taker_at(code: CodeType, offset: int, line: int) -> Taker:
    own_line = SourceLine(code.co_filename, line)
    if len(code.co_code) > MOST_CODE_BYTES:
        return Taker(own_line)
    steps = list(steps_of(code))
    asking = max(at for at, step in enumerate(steps) if step.offset <= offset)
    if steps[asking].name == "PRECALL":  # Python 3.11 may call from this one.
        asking += 1
    later = _body_of(steps, asking)
    if not later or later[0].name == "RETURN_VALUE":
        return Taker(own_line, returns=True)
    if later[0].name == "POP_TOP":
        collects = not _COLLECTS.isdisjoint(words_on(code, line))
        return Taker(
            own_line,
            may_drop=True,
            may_ignore=True,
            collects=collects,
            winds_forward=_is_taken_up_later(code, asking, line),
        )
    if _is_only_counted(steps, asking):
        return Taker(own_line, may_drop=True, may_ignore=True, only_counts=True)
    targets = tuple(takewhile(lambda step: step.name.startswith(_TARGETS), later))
    names, start = _stored(targets), asking + 1 + len(targets)
    if not names:
        return Taker(own_line)
    if len(names) > 1 and "enumerate" in words_on(code, line):
        names -= {next(step.words[0] for step in targets if step.words)}
    if "LOAD" in targets[-1].name:  # Python 3.13 joins a store with the next load.
        start -= 1
        steps[start] = targets[-1]._replace(name="LOAD_FAST", words=targets[-1].words[1:])

    ways = list(_ways(steps, asking, _Way(start, names)))
    drops = [way for way in ways if way.at == asking]
    uses = [way.last for way in ways if way.at != asking]
    body = later[len(targets) :]
    continues = [way for way in drops if way.condition and _is_continue(steps, way.last)]
    skip = next(iter(continues or drops), None)
    are_yields = [any(step.name == "YIELD_VALUE" for step in use) for use in uses]
    hands_on = any(not _stored(use) for use in uses)
    return Taker(
        SourceLine(code.co_filename, (skip and skip.condition) or line),
        may_drop=bool(drops),
        may_ignore=any(way.names == names for way in drops),
        holds=names.isdisjoint(_stored(body)) and not any(step.name.startswith("DELETE_") for step in body),
        hands_on=hands_on,
        winds_forward=bool(continues) and hands_on,
        collects=any(not _COLLECTS.isdisjoint(step.words) for use in uses for step in use),
        returns=any(use[-1].name == "RETURN_VALUE" for use in uses),
        only_yields=bool(uses) and all(are_yields) and not any(way.tests_a_result for way in drops),
    )


def present_taker() -> Taker | None:
    """Generators, iterators and functions that only pass the batch on are skipped. They may pass on a copy."""
    is_direct = True
    for frame in frames.outward(sys._getframe(1)):
        code = frame.f_code
        if code.co_filename == HOOK_FILE or str(frame.f_globals.get("__name__")).startswith(PROBE_PACKAGES):
            continue
        is_iterator = code.co_flags & _YIELDS or code.co_name == "__next__"
        if not is_iterator or frames.is_users(code.co_filename):
            taker = taker_at(code, frame.f_lasti, frame.f_lineno or code.co_firstlineno)
            if taker.only_counts and not frame.f_globals.keys().isdisjoint(_COUNTING):  # They are the job's own.
                return Taker(taker.line)
            if taker.may_ignore or not (is_iterator or taker.returns):
                return taker._replace(holds=taker.holds and is_direct)
        is_direct = False
    return None
