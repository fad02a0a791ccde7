"""Whether code writes a value out, as in `return image, 0`. That only ever excuses a label that never varies."""

from __future__ import annotations

import dis
from collections import Counter
from types import CodeType

from dltui.probe.safety.bytecode import Step, steps_of

_FILLS_AN_ARRAY = frozenset(("zeros", "zeros_like", "ones", "ones_like", "full", "full_like"))
_BUILDS = ("BUILD_TUPLE", "BUILD_MAP", "BUILD_CONST_KEY_MAP")
_KEEPS = ("RETURN_VALUE", "YIELD_VALUE", "STORE_FAST")
_TAKES_NOTHING = ("NOP", "KW_NAMES", "NOT_TAKEN")


def _taker(steps: list[Step], at: int) -> int:
    """The position of the step that takes this one's result off the stack."""
    above = 0
    for later in range(at + 1, len(steps)):
        above += steps[later].growth
        if above <= 0 and steps[later].name not in _TAKES_NOTHING:
            return later
    return at


def _is_handed_on(steps: list[Step], at: int) -> bool:
    """An index, an operand and the start of a count are not."""
    taken_at = _taker(steps, at)
    taker = steps[taken_at]
    if taker.name.startswith(_BUILDS):
        return taker.name != "BUILD_TUPLE" or steps[_taker(steps, taken_at)].name.startswith(_KEEPS)
    if taker.name.startswith("STORE_FAST"):
        stores = (step for step in steps if step.name.startswith("STORE_FAST"))
        assigned = Counter(word for step in stores for word in step.words[: step.name.count("STORE")])
        return assigned[taker.words[0]] == 1
    named_before = [word for step in steps[max(at - 2, 0) : at] for word in step.words]
    return "CALL" in taker.name and named_before[-1:] in (["tensor"], ["array"])


def writes_out(code: CodeType, value: float) -> bool:
    loads = (each for each in dis.get_instructions(code) if each.opname in ("LOAD_CONST", "LOAD_SMALL_INT"))
    offsets = {each.offset for each in loads if each.argval == value}
    steps = steps_of(code)
    if any(_is_handed_on(steps, at) for at, step in enumerate(steps) if step.offset in offsets):
        return True
    return value in (0, 1) and not _FILLS_AN_ARRAY.isdisjoint(code.co_names)
