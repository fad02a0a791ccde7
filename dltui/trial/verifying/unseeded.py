"""Watching a piece of loading for calls whose results no seed can fix."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from dltui.probe.safety.frames import is_users, module_of, outward, place

_MOST_NAMED = 4
_MEANINGS = {
    "reads the system's entropy": ("posix.urandom", "posix.getrandom", "Generator.seed"),
    "reads the clock": (
        *("time.time", "time.time_ns", "time.perf_counter", "time.perf_counter_ns"),
        *("time.monotonic", "time.monotonic_ns", "time.process_time", "datetime.now", "datetime.utcnow"),
    ),
    "takes the id of a process or an object": ("posix.getpid", "posix.getppid", "builtins.id"),
    "lists a folder, whose order may vary": ("posix.listdir", "posix.scandir"),
    "starts a thread": ("_thread.start_new_thread", "_thread.start_joinable_thread"),
    "reads from the network": ("socket.recv", "socket.recv_into"),
}
_BY_CALL = {call: meaning for meaning, calls in _MEANINGS.items() for call in calls}
# These ask for the time and the pid on their own account.
_BOOKKEEPERS = ("logging", "multiprocessing", "queue", "selectors", "copy", "importlib", "_frozen_importlib")


def _asking_line(frame: FrameType) -> str | None:
    """The user's line, if it made the call itself or through the standard library."""
    for each in outward(frame):
        package = module_of(each).partition(".")[0]
        if is_users(each.f_code.co_filename):
            return place(each)
        is_go_between = package in sys.stdlib_module_names or package == "dltui"
        is_the_examiner = module_of(each).startswith(f"{__package__}.")
        if package in _BOOKKEEPERS or not is_go_between or is_the_examiner:
            return None
    return None


@contextlib.contextmanager
def noting_unseeded_calls(found: list[str]) -> Iterator[None]:
    """Adds words such as "reads the clock at train.py:31". It sees this thread alone, and slows it."""

    def see(frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call":
            return
        name = function.__qualname__
        meaning = _BY_CALL.get(name) or _BY_CALL.get(f"{function.__module__}.{name}")
        if meaning and len(found) < _MOST_NAMED and (line := _asking_line(frame)):
            words = f"{meaning} at {line}"
            if words not in found:
                found.append(words)

    before = sys.getprofile()
    sys.setprofile(see)
    try:
        yield
    finally:
        sys.setprofile(before)
