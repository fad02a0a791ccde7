"""Starting the user's code under the filter, or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
from typing import NoReturn

from dltui.guard.seccomp import Listener, hold_own_calls, prctl
from dltui.protocol.guarding import GuardStart

_SIGNAL_AT_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
_CANNOT_RUN = 126


class CannotStart(Exception):
    pass


def start_guarded(start: GuardStart) -> tuple[int, Listener | None]:
    """Returns the child's pid. There is no listener if the user has allowed every write."""
    program = start["command"][0]
    if not shutil.which(program, path=start["environment"].get("PATH")):
        if os.sep in program and os.path.exists(program):
            raise CannotStart(f"cannot run {program}: Permission denied")
        raise CannotStart(f"cannot run {program}: No such file or directory")
    prctl(_ADOPT_ORPHANS, 1)
    ours, theirs = socket.socketpair()
    child = os.fork()
    if child == 0:
        _become_command(start, theirs)
    theirs.close()
    for descriptor in start["passed_descriptors"]:
        os.close(descriptor)
    with ours:
        problem, descriptors, _, _ = socket.recv_fds(ours, 4096, 1)
    if problem != b"\n":
        raise _cannot_guard(problem.decode())
    if not descriptors:
        return child, None
    listener = Listener(descriptors[0])
    try:
        _answer_first_call(listener)
    except OSError as error:
        os.kill(child, signal.SIGKILL)
        raise _cannot_guard(str(error.strerror)) from None
    return child, listener


def _cannot_guard(cause: str) -> CannotStart:
    return CannotStart(
        f"your code was not started, as this system cannot guard your files from it ({cause}); the guard needs "
        "seccomp from Linux 5.9 on, which a sandbox such as gVisor lacks, and --allow-writes / goes without it"
    )


def _answer_first_call(listener: Listener) -> None:
    """Some kernels take the filter but cannot let a call go on, and some do not let a parent read its child."""
    request = listener.receive()
    assert request.call.target is not None
    request.typed_path(request.call.target)
    listener.allow(request)


def _become_command(start: GuardStart, guard: socket.socket) -> NoReturn:
    try:
        os.setpgid(0, 0)
        prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        with contextlib.suppress(OSError):
            os.nice(start["nice"])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these for itself.
            signal.signal(number, signal.SIG_DFL)
        try:
            listener = [] if os.sep in start["allow_writes"] else [hold_own_calls()]
        except OSError as error:
            guard.send(str(error.strerror).encode())
            raise
        socket.send_fds(guard, [b"\n"], listener)
        with contextlib.suppress(FileExistsError):
            os.mkdir(start["folder"])  # This is the call that `_answer_first_call` tests the guard with.
        os.execvpe(start["command"][0], start["command"], start["environment"])
    except OSError as error:
        os.write(2, f"cannot run {start['command'][0]}: {error.strerror}\n".encode())
    finally:
        os._exit(_CANNOT_RUN)
