"""The other side of `copies.py`: what the keeper does, and what each copy is given."""

from __future__ import annotations

import os
import random
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic, sleep
from typing import Any

from dltui.frameworks.obstacles import MEND_IT_FIRST, Obstacle
from dltui.frameworks.torch.live import isolation
from dltui.frameworks.torch.live.channel import Channel, send_tensors_with_messages
from dltui.frameworks.torch.live.write_ban import WriteBan
from dltui.probe.safety import this_process
from dltui.probe.safety.inspecting import describe_error
from dltui.protocol.wire import KEEPER_NAME

GRACE_S = 5.0  # A copy gets this long to finish its batch, as it may be writing a cache. torch's workers do too.
_LOOK_EVERY_S = 0.25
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
        return Obstacle(reason, MEND_IT_FIRST)


Work = Callable[[Cell], None]


def live_as_copy(work: Work, number: int, channel: Channel, state: Any, scratch: str | None) -> None:
    this_process.is_worker = True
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


def fork(run: Callable[[], None]) -> int:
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


def end_children(children: list[int], grace_s: float) -> None:
    deadline = monotonic() + grace_s
    for child in children:
        while not _has_ended(child):
            if monotonic() > deadline:
                os.kill(child, signal.SIGKILL)
            sleep(0.005)


def keep(job: int, lifeline: Channel, starts: Sequence[Callable[..., None]], may_write: bool) -> None:
    isolation.ignore_the_jobs_signals()
    isolation.name_process(KEEPER_NAME)
    scratch = None if may_write else tempfile.mkdtemp(prefix="dltui-")
    children = [fork(partial(start, scratch)) for start in starts]
    isolation.point_at_nothing(isolation.open_descriptors() - {lifeline.fileno()})
    grace_s = GRACE_S if may_write else 0
    while os.getppid() == job and not lifeline.is_readable(_LOOK_EVERY_S):
        pass
    if os.getppid() == job:
        with suppress(EOFError, OSError):
            grace_s = lifeline.receive()
    end_children(children, grace_s)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
