"""The other threads' stacks at one instant. One call into C takes them all, so that none can move meanwhile."""

from __future__ import annotations

import gc
import sys
from _thread import get_ident
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, chain, repeat, takewhile
from operator import attrgetter, methodcaller
from types import FrameType
from typing import Any

Snapshot = dict[int, list[tuple[FrameType, int]]]
"""Each thread's frames, innermost first, with the instruction at which each stood. They keep batches alive."""

call: Callable[[Any], Any] = methodcaller("__call__")


def stacks_are_safe() -> bool:
    """Whether the GIL is on. Without it, reading the frames of a running thread can crash the interpreter."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def take_snapshot(first: Iterable[Callable[[], object]] = ()) -> Snapshot:
    """Calls these compiled functions first. If one sleeps, the stacks are those that it finds on waking."""
    innermost: dict[int, FrameType] = {}
    stacks: list[list[Any]] = []
    offsets: list[list[int]] = []
    # These iterators are lazy, and do their work only when the steps below run.
    frames = chain.from_iterable(map(dict.values, [innermost]))
    walks: Iterable[Any] = map(accumulate, map(chain, zip(frames), repeat(repeat("f_back"))), repeat(getattr))
    reading: list[Callable[[], object]] = [
        partial(deque, map(innermost.update, map(call, [sys._current_frames])), 0),
        partial(innermost.pop, get_ident()),  # This frame would hold them all, in a cycle.
        partial(stacks.extend, map(list, map(takewhile, repeat(bool), walks))),
        partial(offsets.extend, map(list, map(map, repeat(attrgetter("f_lasti")), stacks))),
    ]
    # A collection would run the job's finalizers, and can deadlock Python 3.11 here (CPython gh-106883).
    paused: list[bool] = []
    steps: dict[bool, Any] = {
        True: [gc.disable, partial(paused.append, True), *reading, gc.enable, paused.clear],
        False: reading,
    }
    guarded: Iterable[Any] = chain.from_iterable(map(steps.__getitem__, map(call, [gc.isenabled])))
    try:
        deque(map(call, chain(first, guarded if stacks_are_safe() else ())), 0)
    finally:
        if paused:
            gc.enable()
    return {
        thread: list(zip(stack, at, strict=True)) for thread, stack, at in zip(innermost, stacks, offsets, strict=True)
    }


def innermost_frames() -> dict[int, FrameType]:
    """Where each of the other threads stands now."""
    return {thread: stack[0][0] for thread, stack in take_snapshot().items()}
