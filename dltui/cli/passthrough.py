"""Running a command as if dltui were not there: the same terminal, signals and exit status."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence

_FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
# It inherits these signals blocked, so any that reach it stay pending until it is asked.
_WITNESS = """
import os, signal, time
while number := os.read(0, 1):
    time.sleep(0.02)
    os.write(1, b"y" if number[0] in signal.sigpending() and signal.sigwait({number[0]}) else b"n")
"""


@contextlib.contextmanager
def _witness() -> Iterator[Callable[[int], bool]]:
    """Tells whether a signal went to the whole process group, as Ctrl-C does, and so has reached the command too.

    Passing such a one on would deliver it twice, and many programs take a second interrupt as "do not save".
    """
    command = [os.path.realpath(sys.executable), "-I", "-S", "-c", _WITNESS]  # under a name that `pkill dltui` misses
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as witness:

        def saw(number: int) -> bool:
            assert witness.stdin and witness.stdout
            with contextlib.suppress(OSError):
                witness.stdin.write(bytes([number]))
                return bool(witness.stdout.read(1) == b"y")
            return False

        yield saw


def run_command(
    command: Sequence[str], environment: Mapping[str, str], stdout: int | None, started: Callable[[int], object]
) -> int:
    """Returns the status as subprocess does."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        job = subprocess.Popen(
            command,
            env=environment,
            stdout=stdout,
            close_fds=False,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask),
        )
        with contextlib.ExitStack() as stack:
            saw: Callable[[int], bool] = lambda number: False  # noqa: E731
            with contextlib.suppress(OSError):
                saw = stack.enter_context(_witness())
            started(job.pid)
            while job.poll() is None:
                number = signal.sigwait(awaited)
                if number != signal.SIGCHLD and not saw(number):
                    job.send_signal(number)
        for number in signal.sigpending() & _FORWARDED:
            signal.sigwait({number})
        return job.returncode
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_as(status: int) -> int:
    """A command that a signal ended makes this process end by the same one."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
