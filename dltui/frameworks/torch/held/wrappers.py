"""What the stack shows of a DataLoader: what it is made from, and what stands between it and the script's loop."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from dltui.probe.safety.compiling import HOOK_FILE
from dltui.probe.safety.frames import is_users, module_of, outward, owner_of

_READING = ("__iter__", "__next__")


def is_being_made(loader: Any) -> bool:
    return any(frame.f_code.co_name == "__init__" and owner_of(frame) is loader for frame in outward(sys._getframe()))


def arguments_of_libraries() -> Iterator[Any]:
    """What was given to the calls that have led here from the user's innermost line."""
    for frame in outward(sys._getframe()):
        if is_users(frame.f_code.co_filename) and frame.f_code.co_name != "__init__":
            return
        if not module_of(frame).startswith("dltui."):
            yield from map(frame.f_locals.get, frame.f_code.co_varnames[: frame.f_code.co_argcount])


def wrappers_on_stack(loader: Any) -> list[Any]:
    """The iterables whose `__iter__` has led to this loader's, innermost first."""
    found: list[Any] = []
    for frame in dropwhile(lambda each: each.f_code.co_filename != HOOK_FILE, outward(sys._getframe())):
        owner, is_own = owner_of(frame), is_users(frame.f_code.co_filename)
        if frame.f_code.co_name == "__iter__" and owner is not None and owner is not loader:
            if not is_own and hasattr(type(owner), "__next__"):  # a trainer's own fetcher, which adds to each batch
                break
            if not any(owner is each for each in found):
                found.append(owner)
        elif is_own and frame.f_code.co_name not in _READING and not hasattr(type(owner), "__iter__"):
            break  # This is the loop.
    # A progress bar only passes batches on, and one that has been closed may give none.
    return [each for each in found if not type(each).__module__.startswith("tqdm.")]
