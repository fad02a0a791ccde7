"""Which compiled function a frame is in. It has no frame of its own, so it is looked up as the frame's code did."""

from __future__ import annotations

import bisect
import builtins
import sys
from itertools import accumulate, takewhile
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any

from dltui.probe.safety.bytecode import Step, steps_of
from dltui.probe.safety.code_cache import cached_by_code

_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX", "CALL_METHOD")
_RUNS_NOTHING_ELSE = ("JUMP_BACKWARD", "JUMP_ABSOLUTE", "RESUME", "NOP", "LOAD_FAST", "LOAD_CONST", "STORE_FAST")


def _position(steps: list[Step], offset: int) -> int:
    return max(0, bisect.bisect_right(steps, offset, key=lambda step: step.offset) - 1)


def is_between_operations(code: CodeType, offset: int) -> bool:
    """Whether the frame was stopped in plain Python, where nothing that it called can be running."""
    steps = steps_of(code)
    return steps[_position(steps, offset)].name.startswith(_RUNS_NOTHING_ELSE)


def is_being_entered(code: CodeType, offset: int) -> bool:
    """Whether the frame was stopped before its first operation, or as a generator went on."""
    if offset <= 0:
        return True
    steps = steps_of(code)
    return steps[_position(steps, offset)].name == "RESUME"


def _whole_call(steps: list[Step], at: int) -> list[Step]:
    """The steps of the call expression that ends there. Together they leave one value on the stack."""
    if steps[at].name == "PRECALL":  # Python 3.11 may make the call from this one.
        at += 1
    if steps[at].name not in _CALLS:
        return []
    growth = 0
    for first in range(at, -1, -1):
        if "JUMP" in steps[first].name or steps[first].name == "FOR_ITER":
            break  # Both branches of an argument would be counted.
        growth += steps[first].growth
        if growth == 1:
            return steps[first : at + 1]
    return []


@cached_by_code
def _names_called(code: CodeType, offset: int) -> tuple[str, ...]:
    """("np", "linalg", "svd") within `np.linalg.svd(x)`. It is empty unless the call begins at a global name."""
    steps = steps_of(code)
    call = _whole_call(steps, _position(steps, offset))
    call = [step for step in call[:-1] if step.name not in ("PUSH_NULL", "KW_NAMES")]
    if call and call[-1].name == "PRECALL":
        call.pop()
    if not call or call[0].name not in ("LOAD_GLOBAL", "LOAD_NAME"):
        return ()
    named = [call[0], *takewhile(lambda step: step.name in ("LOAD_ATTR", "LOAD_METHOD"), call[1:])]
    # In `np.load(path).sum()`, a later step uses up what these names gave, and something else is called.
    if any(depth <= 0 for depth in accumulate(step.growth for step in call[len(named) :])):
        return ()
    return tuple(step.words[0] for step in named)


@cached_by_code
def method_called(code: CodeType, offset: int) -> str:
    """Such as `to`, within `batch["x"].to(device)`. It is empty for a call of anything but an attribute."""
    steps = steps_of(code)
    call = _whole_call(steps, _position(steps, offset))
    # From the method's lookup on, the steps put a result in its owner's place. A call with `*` also takes a null.
    takes_a_null = bool(call) and call[-1].name == "CALL_FUNCTION_EX" and sys.version_info >= (3, 11)
    least_growth, growth = -1 if takes_a_null else 0, 0
    for step in reversed(call):
        growth += step.growth
        if step.name in ("LOAD_ATTR", "LOAD_METHOD") and growth >= least_growth:
            return step.words[0]
    return ""


def compiled_callee(code: CodeType, offset: int, namespace: dict[str, Any]) -> str:
    """Such as `cv2.imread`, or "" if it cannot be told. It looks only into modules, which runs no code."""
    names = _names_called(code, offset)
    if not names:
        return ""
    value, owner = dict.get(namespace, names[0], vars(builtins).get(names[0])), ""
    for name in names[1:]:
        if type(value) is not ModuleType:
            return ""
        owner, value = vars(value).get("__name__", ""), vars(value).get(name)
    if owner and value is not None:
        return f"{owner}.{names[-1]}"
    if type(value) is BuiltinFunctionType and type(value.__module__) is str:
        return f"{value.__module__}.{value.__name__}"
    return ""
