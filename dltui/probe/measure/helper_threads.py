"""Following a thread that waits for other threads of its process to where their work is done."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

from dltui.probe.measure.stack_reading import LiveFrame
from dltui.probe.safety import frames

Stack = list[LiveFrame]

_POOLS = {
    "concurrent.futures._base": "concurrent.futures.thread",
    "multiprocessing.pool": "multiprocessing.pool",
}
"""The module in which a pool's results are waited for, and the one that runs its threads."""
_POOL_LOOPS = ("_worker", "worker")
_MACHINERY = frozenset(("threading", "queue", *_POOLS, *_POOLS.values()))
_BLOCKS = ("wait", "join", "_wait_for_tstate_lock")
_MOST_HOPS = 3


def _is_machinery(frame: LiveFrame) -> bool:
    return frames.module_of(frame.frame) in _MACHINERY


def waits_for_threads(stack: Stack) -> bool:
    return bool(stack) and stack[0].code.co_name in _BLOCKS and frames.module_of(stack[0].frame) == "threading"


def _may_serve(helper: Stack, waiting: Stack, waits_in: Sequence[LiveFrame]) -> bool:
    """A job has other threads too, such as one that logs. What is waited for tells which kind can end the wait."""
    modules = {frames.module_of(frame.frame) for frame in waits_in}
    for awaited, runner in _POOLS.items():
        if awaited in modules:
            return any(frames.module_of(each.frame) == runner and each.code.co_name in _POOL_LOOPS for each in helper)
    if "queue" in modules:
        takes = any(frame.code.co_name == "get" for frame in waits_in)
        return takes and any({"put", "put_nowait"}.intersection(frame.code.co_names) for frame in helper)
    # For a thread or an event, only code that lies beside the waiting code is taken to be related.
    files = {frame.code.co_filename for frame in waiting}
    return any(frame.code.co_filename in files and frames.is_users(frame.code.co_filename) for frame in helper)


def continued(stack: Stack, others: Sequence[Stack], turn: int, hops: int = _MOST_HOPS) -> Stack | None:
    """The waiting stack, with the frames of a thread that works for it in place of the wait. Such threads take turns.

    It is None if no such thread is at work.
    """
    waiting = list(dropwhile(_is_machinery, stack))
    waits_in = stack[: len(stack) - len(waiting)]
    at_work = []
    for helper in others if hops else ():
        if not _may_serve(helper, waiting, waits_in):
            continue
        work: Stack | None = list(dropwhile(_is_machinery, reversed(helper)))[::-1]
        if work and waits_for_threads(work):
            work = continued(work, [each for each in others if each is not helper], turn, hops - 1)
        if work:
            at_work.append(work)
    if not at_work:
        return None
    return at_work[turn % len(at_work)] + waiting
