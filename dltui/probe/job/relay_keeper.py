"""Making sure that the job's output is read.

Under the dashboard a job writes to a pipe, as only a pipe loses nothing to `> /dev/stderr`. The job holds the pipe open
for reading too, so it never gets SIGPIPE, but it would have to wait once the pipe is full. The *relay* empties it,
and holds a lock on it. Three keepers look at the relay every second, and continue it if it is stopped or replace it if
it is dead: the shell that started it, the job's supervisor, and a thread in each Python process of the job. The last of
these lasts as long as the job does, and looks once more as its process ends.

Every Python process of such a job runs this as it starts, so it uses only modules that are written in C.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import atexit
import fcntl
import os
import sys
import termios
from time import sleep  # by name, as a job may replace it in `time`

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.threads import start_unseen_thread

WORD_VARIABLE = "DLTUI_WORD_"
"""Numbered from 0, these tell the relay the job's command line, whose secrets it hides."""

_LOOK_EVERY_S = 1
_LOOKS_BEFORE_REPLACING = 3
"""The shell has the first turn, and a new relay needs a moment to take the lock."""
_LAST_LOOKS = 100
_BETWEEN_LAST_LOOKS_S = 0.01
_HIGH_DESCRIPTOR = 900
_LOCK_BYTES, _LOCKS_PID = 32, slice(24, 28)  # of `struct flock`
# It does not name dltui, so `pkill -f dltui` leaves it. If the relay cannot run any more, the output is thrown away.
_SHELL = """trap '' HUP INT QUIT TERM USR1 USR2 ALRM XCPU
cd /
exec 3<&0 </dev/null >/dev/null 2>&1
while :; do
    eval "$RELAY_COMMAND" <&3 &
    while kill -CONT $!; do sleep 1; done
    wait $! && exit
    [ $? -gt 128 ] || exec cat <&3
done &"""


class RelayKeeper:
    def __init__(self, pipe: int, relay_command: str, environment: dict[str, str], job_command: list[str]) -> None:
        """`pipe` is open only for reading. `relay_command` is a line for the shell."""
        self._pipe, self._identity = pipe, os.fstat(pipe)
        self._has_looked = False
        words = {f"{WORD_VARIABLE}{at}": word for at, word in enumerate(job_command)}
        self._environment = {**environment, **words, "RELAY_COMMAND": relay_command}
        self._environment["PATH"] = os.defpath + os.pathsep + environment.get("PATH", "")

    def start_relay(self) -> None:
        """The shell goes on in the background, so it is nobody's child. It gets none of this process's other files."""
        closing = [(os.POSIX_SPAWN_CLOSE, int(number)) for number in os.listdir("/proc/self/fd") if number != "0"]
        shell = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", _SHELL],
            self._environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, self._pipe, 0), *closing],
            setpgroup=0,
            setsigmask=(),
            setsigdef=[_signal.SIGCHLD],
        )
        with ignoring(ChildProcessError):
            os.waitpid(shell, 0)

    def _relay_pid(self) -> int | None:
        """It is 0 for a relay outside this process's container."""
        asked = fcntl.F_WRLCK.to_bytes(2, sys.byteorder).ljust(_LOCK_BYTES, b"\0")
        lock = fcntl.fcntl(self._pipe, fcntl.F_GETLK, asked)
        if int.from_bytes(lock[:2], sys.byteorder) == fcntl.F_UNLCK:
            return None
        return int.from_bytes(lock[_LOCKS_PID], sys.byteorder, signed=True)

    def _has_unread_output(self) -> bool:
        return any(fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)))

    def _is_abandoned(self) -> bool:
        if not self._has_unread_output():
            return False
        relay = self._relay_pid()
        if relay is not None and relay > 0:
            os.kill(relay, _signal.SIGCONT)
        return relay is None

    def look_after(self) -> None:
        """Until this process ends, or closes the pipe and uses its number for something else."""
        looks = 0
        with ignoring(Exception):
            sleep(_LOOK_EVERY_S)
            while os.path.samestat(os.fstat(self._pipe), self._identity):
                self._has_looked = True
                with ignoring(OSError):
                    looks = looks + 1 if self._is_abandoned() else 0
                    if looks >= _LOOKS_BEFORE_REPLACING:
                        looks = 0
                        self.start_relay()
                sleep(_LOOK_EVERY_S)

    def look_a_last_time(self) -> None:
        """Unread output vanishes with the job. In a process's first second, the first relay may still be starting."""
        with ignoring(Exception):
            if not (self._has_looked and os.path.samestat(os.fstat(self._pipe), self._identity)):
                return
            # A relay that has just been killed holds its lock until it gets a core to die on.
            for _ in range(_LAST_LOOKS):
                if not self._has_unread_output():
                    return
                if self._is_abandoned():
                    self.start_relay()
                    return
                sleep(_BETWEEN_LAST_LOOKS_S)


def _open_pipe(device: int, inode: int) -> int | None:
    """In `python train.py 2>&1 | tee log`, only the shell has it."""
    for pid in ("self", os.getppid(), os.getsid(0)):
        for number in (1, 2):
            with ignoring(OSError):
                path = f"/proc/{pid}/fd/{number}"
                found = os.stat(path)
                if (found.st_dev, found.st_ino) == (device, inode):
                    return _out_of_the_way(os.open(path, os.O_RDONLY))
    return None


def _out_of_the_way(descriptor: int) -> int:
    """Numbers are given out from the lowest up, so a high one leaves the job's files their usual numbers."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, min(_HIGH_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") // 2))
    finally:
        os.close(descriptor)


def _is_main_interpreter() -> bool:
    """Another cannot end while a thread runs in it. Only the main one gets to ask the kernel, which refuses."""
    with ignoring(OSError):
        try:
            _signal.signal(_signal.SIGKILL, _signal.SIG_DFL)
        except ValueError:
            return False
    return True


def keep_from_inside(device: int, inode: int, relay_command: str) -> None:
    if not _is_main_interpreter() or (pipe := _open_pipe(device, inode)) is None:
        return
    keeper = RelayKeeper(pipe, relay_command, dict(os.environ), sys.orig_argv)
    atexit.register(keeper.look_a_last_time)
    with ignoring(RuntimeError):  # no thread is to be had
        start_unseen_thread(keeper.look_after)
