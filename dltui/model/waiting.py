"""Using storage that may hang.

A thread that waits for a FUSE file system cannot be killed, and its process cannot be collected until it returns. So a
process whose exit status somebody waits for leaves the storage to a child.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import NoReturn, TypeVar

from dltui.model.errors import UsageError

Result = TypeVar("Result")

PATIENCE_S = 4
_LOOK_EVERY_S = 0.5


class StorageHangs(UsageError):
    pass


def in_thread(work: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's thread, this one is not waited for when Python exits."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def let_go_of_streams() -> None:
    """Whoever reads this process's output waits until every copy of it is closed."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(nothing, number)


class Child:
    """A fork that does one piece of work, and hands back its result or its exception."""

    def __init__(self, work: Callable[[], object], keeps_descriptors: bool = False) -> None:
        answers, writes = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            _answer(work, writes, keeps_descriptors)
        os.close(writes)
        self._answers = open(answers, "rb")  # noqa: SIM115
        self._activity: object = None
        self._still_s = 0.0

    def has_answered(self, patience_s: float | None) -> bool:
        """Whether the child has answered or died."""
        waiting = select.poll()
        waiting.register(self._answers, select.POLLIN)
        return bool(waiting.poll(None if patience_s is None else patience_s * 1000))

    def wait_while_it_works(self) -> bool:
        """Returns whether it has answered. Slow work and slow storage keep waking it; storage that hangs does not."""
        while not self.has_answered(_LOOK_EVERY_S):
            import psutil

            process = psutil.Process(self.pid)
            activity = process.cpu_times(), process.num_ctx_switches()
            if activity == self._activity:
                self._still_s += _LOOK_EVERY_S
            else:
                self._still_s = 0
            self._activity = activity
            if self._still_s >= PATIENCE_S - _LOOK_EVERY_S:
                return False
        return True

    def result(self) -> object:
        """Raises what the work raised, or EOFError if the child died."""
        has_failed, value = pickle.load(self._answers)
        if has_failed:
            raise value
        return value

    def end(self) -> int | None:
        """Returns its exit status, unless it is stuck."""
        self._answers.close()
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        collecting = in_thread(lambda: os.waitpid(self.pid, 0)[1])
        with contextlib.suppress(Exception):
            return os.waitstatus_to_exitcode(collecting.result(_LOOK_EVERY_S))
        return None


def _answer(work: Callable[[], object], writes: int, keeps_descriptors: bool) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        if not keeps_descriptors:
            let_go_of_streams()
            os.closerange(3, writes)
            os.closerange(writes + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        try:
            answer = pickle.dumps((False, work()))
        except BaseException as error:
            if not isinstance(error, UsageError):
                error.__dict__["__notes__"] = [traceback.format_exc()]  # a traceback cannot be pickled
            answer = pickle.dumps((True, error))
        let_go_of_streams()
        with open(writes, "wb") as pipe:
            pipe.write(answer)
    finally:
        os._exit(0)


def unless_it_hangs(work: Callable[[], Result], place: object) -> Result:
    """Does `work` in a child, which has none of this process's open files. `place` names the storage that it uses."""
    try:
        child = Child(work)
    except OSError as error:
        raise UsageError(f"cannot start a process: {error.strerror}") from None
    try:
        if not child.wait_while_it_works():
            raise StorageHangs(f"{place} has not answered for {PATIENCE_S} s")
        return child.result()  # type: ignore[return-value]
    except EOFError:
        raise UsageError(f"the process that was using {place} was killed") from None
    finally:
        child.end()
