"""Isolated forks of the job, which the code calls its *copies*.

The job forks once, since that holds it up. That child, the keeper, forks the copies, and ends them when the job lets go
of them or ends itself.
"""

from __future__ import annotations

import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import clock_gettime, monotonic, sleep
from typing import Any

from dltui.probe.live import isolation
from dltui.probe.live.channel import Channel, send_tensors_with_messages
from dltui.probe.live.obstacles import Hang, Obstacle
from dltui.probe.live.write_ban import WriteBan
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.forks import sparing_garbage
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.torch import worker
from dltui.probe.transport.connection import start_unseen_thread
from dltui.protocol.wire import KEEPER_NAME

_GRACE_S = 5.0  # A copy gets this long to finish its batch, as it may be writing a cache. torch's workers do too.
_LOOK_EVERY_S = 0.25
_BUSY_SHARE = 0.05
_BUSY_PATIENCE = 6
_SET_DEATH_SIGNAL = 1  # It is from linux/prctl.h.


class Cell:
    """What a copy has: its number, its channel to the job, and the means to tell whether it has kept to itself."""

    def __init__(self, number: int, channel: Channel, scratch: str | None) -> None:
        self.number = number
        self.channel = channel
        self._descriptors = isolation.isolate(channel.fileno(), is_quiet=scratch is not None)
        self._ban = WriteBan(scratch) if scratch else None

    def check(self) -> None:
        self._descriptors.check()
        if self._ban:
            self._ban.check()

    def obstacle_for(self, error: BaseException) -> Obstacle:
        """An error is often only the result of something that was cut off."""
        try:
            self.check()
        except Obstacle as cause:
            return cause
        if isinstance(error, Obstacle):
            return error
        reason = f"in a worker, the loading raised {describe_error(error)}"
        if edited := self._descriptors.edited_files:
            reason += f" (no worker may use {edited[-1]}, which the job has open for writing)"
        return Obstacle(reason)


Work = Callable[[Cell], None]


class Copy:
    """The job's side of one copy."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._pid: int | None = None
        """It is known from the first message on."""

    def _cpu_s(self) -> float:
        with ignoring(OSError):
            if self._pid:
                return clock_gettime(~self._pid << 3 | 2)  # Linux numbers a process's CPU clock in this way.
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
                "such as a multiprocessing lock"
            ) from None
        if type(message) in (Obstacle, Hang):
            raise message
        return message

    def receive(self, patience_s: float) -> Any:
        """Raises Obstacle if the copy has met one, has died or hangs. One that computes gets more patience."""
        if self._pid is None:
            self._pid = self._next_message(_BUSY_PATIENCE * patience_s)
        return self._next_message(patience_s)


def _live_as_copy(work: Work, number: int, channel: Channel, state: Any, scratch: str | None) -> None:
    worker.in_worker = True
    isolation.libc.prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
    channel.send(os.getpid())
    cell = Cell(number, channel, scratch)
    random.setstate(state)  # Python seeds it anew in each fork.
    sys.modules["multiprocessing"].current_process()._config["daemon"] = True  # So are torch's workers.
    sys.modules["torch"].set_num_threads(1)
    send_tensors_with_messages()
    try:
        work(cell)
    except BaseException as error:
        channel.send(cell.obstacle_for(error))


def _fork(run: Callable[[], None]) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            run()
        finally:
            os._exit(0)
    return pid


def _has_ended(child: int) -> bool:
    try:
        return os.waitpid(child, os.WNOHANG)[0] != 0
    except ChildProcessError:  # The job has waited for it, or ignores its children.
        return True


def _end(children: list[int], grace_s: float) -> None:
    deadline = monotonic() + grace_s
    for child in children:
        while not _has_ended(child):
            if monotonic() > deadline:
                os.kill(child, signal.SIGKILL)
            sleep(0.005)


def _keep(job: int, lifeline: Channel, starts: Sequence[Callable[..., None]], may_write: bool) -> None:
    isolation.ignore_the_jobs_signals()
    isolation.name_process(KEEPER_NAME)
    scratch = None if may_write else tempfile.mkdtemp(prefix="dltui-")
    children = [_fork(partial(start, scratch)) for start in starts]
    isolation.point_at_nothing(isolation.open_descriptors() - {lifeline.fileno()})
    grace_s = _GRACE_S if may_write else 0
    while os.getppid() == job and not lifeline.is_readable(_LOOK_EVERY_S):
        pass
    if os.getppid() == job:
        with suppress(EOFError, OSError):
            grace_s = lifeline.receive()
    _end(children, grace_s)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)


def _reap(keeper: int, has_ended: threading.Event) -> None:
    _end([keeper], 2 * _GRACE_S)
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
        starts = [partial(_live_as_copy, work, number, theirs, state) for number, (_, theirs) in enumerate(pairs)]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with sparing_garbage():
                keeper = _fork(partial(_keep, job, keepers_end, starts, not is_trial))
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
        self._has_ended.wait(_GRACE_S + 1)
