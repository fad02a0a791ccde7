"""What the script's loop would do with the loader, as far as its frames tell. It only ever excuses a loader."""

from __future__ import annotations

import re
from itertools import pairwise
from types import FrameType
from typing import Any

from dltui.frameworks.held import HeldLoader
from dltui.frameworks.switches import switched_off
from dltui.probe.safety.bytecode import Step, steps_of
from dltui.probe.safety.inspecting import attributes
from dltui.trial.checking.script import users_frames

_RESHUFFLES = re.compile("sampler|shuffle|seed|set_.*epoch", re.IGNORECASE)
_LONGEST_PREFIX = 4  # bytes of EXTENDED_ARG
_FOR = ("GET_ITER", "FOR_ITER")
_CHANGES_AN_OBJECT = ("LOAD_METHOD", "LOAD_ATTR", "STORE_ATTR")


def _loop_around(frame: FrameType) -> list[Step]:
    """The innermost one that it stands in, other than the loop over the batches, at whose head it may stand."""
    steps = steps_of(frame.f_code)
    jumps = [(each.jumps_to, each.offset) for each in steps if each.jumps_to is not None]
    loops = [(start, end) for start, end in jumps if start <= frame.f_lasti <= end]
    heads = {each.offset for each in steps if each.name == "FOR_ITER"}
    if frame.f_lasti in heads:
        loops = [(start, end) for start, end in loops if frame.f_lasti - start > _LONGEST_PREFIX]
    if not loops:
        return []
    start, end = max(loops)
    unused = switched_off(frame)
    return [each for each in steps if start <= each.offset <= end and each.offset not in unused]


def _holds(value: Any, loader: HeldLoader) -> bool:
    inner = value if type(value) is dict else attributes(value)
    return any(each is loader.iterable or each is loader.loader for each in (value, *inner.values()))


def _may_change(frame: FrameType, loop: list[Step], loader: HeldLoader) -> bool:
    known = {**frame.f_globals, **frame.f_locals}
    assigned = {word for step in loop if step.name.startswith("STORE") for word in step.words}
    if not any(_holds(value, loader) for name, value in known.items() if name not in assigned):
        return True  # It is made anew for each epoch.
    if loader.script_sets_epoch:  # That is how it tells of an epoch, and the check has done the same.
        return False
    if any(_RESHUFFLES.search(word) for step in loop if "CONST" not in step.name for word in step.words):
        return True
    parts = {id(each) for each in (loader.dataset, *loader.samplers)}
    owners = (owner.words[-1] for owner, step in pairwise(loop) if owner.words and step.name in _CHANGES_AN_OBJECT)
    return any(name in known and id(known[name]) in parts for name in owners)


def may_change_between_epochs(loader: HeldLoader) -> bool:
    """Whether the loop over the epochs makes the loader anew, or does something to its sampler or its dataset."""
    loops = [(frame, loop) for frame in users_frames() if (loop := _loop_around(frame))]
    return any(_may_change(frame, loop, loader) for frame, loop in loops[:1])


def reads_one_epoch() -> bool:
    """Whether a `for` of the script's own reads the loader, with no other loop round it. A trainer may have one."""
    frames = users_frames()
    if not frames or any(map(_loop_around, frames)):
        return False
    is_at_a_for = any(each.offset == frames[0].f_lasti and each.name in _FOR for each in steps_of(frames[0].f_code))
    return is_at_a_for and all(inner.f_back is outer for inner, outer in pairwise(frames))


def name_of_part(position: int) -> str | None:
    """The variable into which the loop unpacks this part of a batch, as in `for step, (x, y) in enumerate(loader)`."""
    for frame in users_frames():
        steps = [each for each in steps_of(frame.f_code) if each.offset >= frame.f_lasti]
        lines = (frame.f_lineno, frame.f_lineno + 1)
        unpacking = [at for at, each in enumerate(steps) if each.name == "UNPACK_SEQUENCE" and each.line in lines]
        if unpacking and any(each.name == "FOR_ITER" for each in steps[: unpacking[0]]):
            names = [word for each in steps[unpacking[-1] :] if each.name.startswith("STORE") for word in each.words]
            return next(iter(names[position:]), None)
    return None
