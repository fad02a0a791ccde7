"""The code of a running loop that a setting has switched off, as `if args.distributed:` does."""

from __future__ import annotations

from types import FrameType
from typing import Any

from dltui.probe.safety.bytecode import Step, steps_of
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.source import users_code

_LOADS_A_VARIABLE = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF")
_UNKNOWN = object()


def _reading_before(steps: list[Step], at: int) -> list[Step]:
    """The steps of a condition such as `args.distributed`. There are none for any other kind of condition."""
    start = at - 1
    while start > 0 and steps[start].name in ("LOAD_ATTR", "TO_BOOL"):
        start -= 1
    if not any(name in steps[start].name for name in _LOADS_A_VARIABLE):
        return []
    return [step for step in steps[start:at] if step.words]


def _may_change_itself(value: Any) -> bool:
    members = (each for base in type(value).__mro__ for each in vars(base).items())
    return any(users_code(member) for name, member in members if not name.startswith("__"))


def _setting(frame: FrameType, names: list[str]) -> Any:
    value = {**frame.f_globals, **frame.f_locals}.get(names[0], _UNKNOWN)
    for name in names[1:]:
        value = _UNKNOWN if _may_change_itself(value) else attributes(value).get(name, _UNKNOWN)
    return value


def _is_off(frame: FrameType, steps: list[Step], at: int) -> bool:
    """For a branch that the frame has passed. A condition such as `epoch > 0` may hold in the next round."""
    if not (reading := _reading_before(steps, at)):
        return False
    start, end = reading[0].offset, steps[at].jumps_to or 0
    jumps = [(step.offset, step.jumps_to) for step in steps if step.jumps_to is not None]
    loops = [range(target, source) for source, target in jumps if target <= start and source >= frame.f_lasti]
    has_another_way_in = any(start < target < end and not start <= source < end for source, target in jumps)
    if not loops or has_another_way_in:
        return False
    names = [step.words[-1] for step in reading]
    stores = (step for step in steps if step.name.startswith("STORE") and any(step.offset in loop for loop in loops))
    is_assigned = any(word in names for step in stores for word in step.words)
    return not is_assigned and _setting(frame, names) is False


def switched_off(frame: FrameType) -> set[int]:
    """The offsets of the steps that it has passed over, and will pass over in every round of its loops."""
    steps, offsets = steps_of(frame.f_code), set[int]()
    for at, step in enumerate(steps):
        end = step.jumps_to or 0
        is_passed = step.name.endswith("IF_FALSE") and step.offset < end <= frame.f_lasti
        if is_passed and _is_off(frame, steps, at):
            offsets.update(range(step.offset, end))
    return offsets
