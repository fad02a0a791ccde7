"""Isolated forks of the job, which the code calls its *copies*.

The job forks once, since that holds it up. That child, the keeper, forks the copies, and ends them when the job lets go
of them or ends itself.
"""

from __future__ import annotations

import os
import random
import signal
import threading
import weakref
from functools import partial
from time import clock_gettime
from typing import Any

from dltui.frameworks.obstacles import MEND_IT_FIRST, Hang, Obstacle
from dltui.frameworks.torch.live.cells import GRACE_S, Work, end_children, fork, keep, live_as_copy
from dltui.frameworks.torch.live.channel import Channel
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.forks import sparing_garbage
from dltui.probe.safety.threads import start_unseen_thread

_LOOK_EVERY_S = 0.25
_BUSY_SHARE = 0.05
_BUSY_PATIENCE = 6


def _cpu_clock_of(pid: int) -> int:
    """`clock_getcpuclockid` gives this on Linux: the inverted pid, and then three bits for the kind of clock."""
    time_on_a_core = 2
    return (~pid << 3) | time_on_a_core


class Copy:
    """The job's side of one copy."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._pid: int | None = None
        """It is known from the first message on."""

    def _cpu_s(self) -> float:
        with ignoring(OSError):
            if self._pid:
                return clock_gettime(_cpu_clock_of(self._pid))
        return 0.0

    def _wait(self, patience_s: float) -> None:
        """It counts turns and reads no clock, as the whole job may be suspended meanwhile."""
        idle_s = busy_s = 0.0
        while idle_s < patience_s and busy_s < _BUSY_PATIENCE * patience_s:
            cpu_s = self._cpu_s()
            if self.channel.is_readable(_LOOK_EVERY_S):
                return
            if self._cpu_s() - cpu_s > _BUSY_SHARE * _LOOK_EVERY_S:
                busy_s += _LOOK_EVERY_S
            else:
                idle_s += _LOOK_EVERY_S
        raise Hang(
            f"a worker gave nothing for {idle_s + busy_s:.0f} s",
            "If the loading waits for a thread or a lock of the training's, give each worker its own.",
        )

    def _next_message(self, patience_s: float) -> Any:
        try:
            self._wait(patience_s)
            message = self.channel.receive()
        except (EOFError, ConnectionError):
            raise Obstacle(
                "a worker died: it crashed, was killed, or wrote to memory that the job's processes share, "
                "such as a multiprocessing lock",
                MEND_IT_FIRST,
            ) from None
        if type(message) in (Obstacle, Hang):
            raise message
        return message

    def receive(self, patience_s: float) -> Any:
        """Raises Obstacle if the copy has met one, has died or hangs. One that computes gets more patience."""
        if self._pid is None:
            self._pid = self._next_message(_BUSY_PATIENCE * patience_s)
        return self._next_message(patience_s)


def _reap(keeper: int, has_ended: threading.Event) -> None:
    end_children([keeper], 2 * GRACE_S)
    has_ended.set()


def _let_go(job: int, keeper: int, channels: list[Channel], has_ended: threading.Event) -> None:
    if os.getpid() == job:  # A fork of the job's may drop its copy of the object.
        for channel in channels:
            channel.hang_up()
        with ignoring(RuntimeError):  # Python starts no thread while it exits.
            start_unseen_thread(partial(_reap, keeper, has_ended))


class Copies:
    """They end when this is dropped."""

    def __init__(self, count: int, work: Work, is_trial: bool) -> None:
        """The copies of a trial print nothing, and change no file."""
        job, state = os.getpid(), random.getstate()
        self._lifeline, keepers_end = Channel.pair()
        pairs = [Channel.pair() for _ in range(count)]
        self.each = [Copy(ours) for ours, _ in pairs]
        starts = [partial(live_as_copy, work, number, theirs, state) for number, (_, theirs) in enumerate(pairs)]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with sparing_garbage():
                keeper = fork(partial(keep, job, keepers_end, starts, not is_trial))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for theirs in (keepers_end, *(theirs for _, theirs in pairs)):
                theirs.close()
        self._has_ended = threading.Event()
        channels = [self._lifeline, *(ours for ours, _ in pairs)]
        self.let_go = weakref.finalize(self, _let_go, job, keeper, channels, self._has_ended)

    def kill(self) -> None:
        with ignoring(OSError):
            self._lifeline.send(0.0)
        self.let_go()

    def wait_until_ended(self) -> None:
        self.let_go()
        self._has_ended.wait(GRACE_S + 1)
