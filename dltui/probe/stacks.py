"""Light stack sampling: the hottest lines while loading goes on, and where each thread stands when it does not."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns
from types import FrameType

from dltui.probe import frames
from dltui.probe.channel import Channel

_STUCK_NS = 2 * 10**9


def _others_frames() -> dict[int, FrameType]:
    # On Python 3.11, a collection inside this call can deadlock the interpreter (CPython gh-106883).
    pauses = sys.version_info[:2] == (3, 11) and gc.isenabled()
    if pauses:
        gc.disable()
    try:
        current = sys._current_frames()
    finally:
        if pauses:
            gc.enable()
    del current[threading.get_ident()]  # this frame holds them all, in a cycle that would keep the job's batches alive
    return current


class StackGauge:
    def __init__(self, waiting_since: Callable[[], int | None] = lambda: None) -> None:
        """`waiting_since` says when the consumer, which is the calling thread, began a call that has not returned."""
        self.consumer = threading.get_ident()
        self._waiting_since = waiting_since
        self._channel: Channel | None = None
        self._reported = 0

    def watch(self, channel: Channel) -> StackGauge:
        self._channel = channel
        channel.gauges.append(self)
        return self

    def sample(self) -> None:
        if self._channel and self._channel.busy:
            current = _others_frames()
            for thread in tuple(self._channel.busy):
                if line := frames.users_line(current.get(thread)):
                    self._channel.add_line(line)

    def report(self, channel: Channel) -> None:
        now, since = perf_counter_ns(), self._waiting_since()
        since = since if since is not None and now - since > _STUCK_NS else None
        stuck = {thread: name for thread, (name, began) in tuple(channel.busy.items()) if now - began > _STUCK_NS}
        stuck = {self.consumer: "consumer"} | stuck if since else stuck
        if stuck and now - self._reported > _STUCK_NS:
            self._reported, current = now, _others_frames()
            channel.emit(
                "waiting",
                since=since,
                stacks={name: frames.stack(current.get(thread)) for thread, name in stuck.items()},
            )
