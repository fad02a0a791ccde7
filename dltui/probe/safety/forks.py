"""Keeping a forked child from freeing what it has inherited. The destructor of a CUDA object aborts such a child.

What runs in the parent is put together from built-in functions. Python discards what is raised round a fork or in a
collector's callback, and in Python code that could be the exception of one of the job's signal handlers.
"""

from __future__ import annotations

import ctypes
import gc
import os
import weakref
from functools import partial
from itertools import repeat
from operator import methodcaller
from threading import get_ident
from typing import Any

from dltui.probe.safety.faults import ignoring

_held: dict[int, tuple[weakref.ref[Any], Any]] = {}
"""By the id of each living owner: the reference that removes the entry when the owner goes, and the value."""
_held_at_fork: list[Any] = []
_never_freed: list[Any] = []
# A child that ends as a script does clears its modules. This reference outlasts that.
ctypes.pythonapi["Py_IncRef"](ctypes.py_object(_never_freed))


def keep_forever(value: object) -> None:
    """For a child that is about to let go of its parent's things."""
    _never_freed.append(value)


def keep_in_forks(value: object, owner: object) -> None:
    """No child frees `value`, even if `owner` was garbage at the fork. It must not refer to its owner."""
    _held[id(owner)] = weakref.ref(owner, partial(_held.pop, id(owner))), value


_DO_NOTHING = tuple
_sparing_threads: list[int | None] = []
"""None stands for every thread."""
_action_by_pid: dict[int, Any] = {}


class _Phases:
    """The makings of a collector's callback that freezes a child's objects before its first collection.

    A child may collect before its first line of dltui's, in a function that another library runs after each fork.
    With no Python frame, `_CALLBACK` does what this would:

        def callback(phase, info):
            if phase == "start":
                _action_by_pid.get(os.getpid(), gc.freeze)()
    """

    _actions = map(_action_by_pid.get, iter(os.getpid, None), repeat(gc.freeze))
    start = property(partial(next, map(methodcaller("__call__"), _actions)))


# The collector passes the phase and a dict. So "start" reads that property, and "stop" gets the dict as a default.
_CALLBACK: Any = partial(getattr, _Phases())


class sparing_garbage:
    """A child that is forked within this never collects what it has inherited. The parent collects as usual."""

    def __init__(self, in_every_thread: bool = False) -> None:
        self._thread = None if in_every_thread else get_ident()

    def __enter__(self) -> None:
        _action_by_pid[os.getpid()] = _DO_NOTHING
        _sparing_threads.append(self._thread)
        gc.callbacks.append(_CALLBACK)

    def __exit__(self, *_: object) -> None:
        with ignoring(ValueError):  # a child has cleared both lists
            _sparing_threads.remove(self._thread)
            gc.callbacks.remove(_CALLBACK)


def _spare_inherited_garbage() -> None:
    if None in _sparing_threads or get_ident() in _sparing_threads:
        gc.freeze()
    _sparing_threads.clear()
    gc.callbacks[:] = [each for each in gc.callbacks if each is not _CALLBACK]


os.register_at_fork(
    before=partial(_held_at_fork.extend, _held.values()),
    after_in_parent=_held_at_fork.clear,
    after_in_child=partial(_never_freed.extend, _held_at_fork),
)
os.register_at_fork(after_in_child=_spare_inherited_garbage)
