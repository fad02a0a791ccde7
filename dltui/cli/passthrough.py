"""Running a command as if dltui were not there: the same terminal, signals and exit status.

The command shares this process's group, so what is sent to the group reaches it directly. Passing that on would
deliver it twice, and many programs take a second interrupt as "do not save". Two witnesses, one in the group and one
outside it, tell who else was sent each signal.

A command that stops itself with SIGSTOP does not stop dltui. It inherits an ignored SIGPIPE only if a shell or systemd
started dltui.
"""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dltui.cli.signal_witness import SignalWitness
from dltui.engine.client.launch import signals_blocked
from dltui.engine.system.job_process import shell_status, start_command, take_over_ignored_signals

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
_RELAYED = signal.valid_signals() - _FAULTS - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}
_JOB_CONTROL = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_SENDERS_TURN_S = 0.1  # a scheduler signals one process after another
_LOOK_EVERY_S = 0.1
_STOP_EXPECTED_S = 5.0


def _do_nothing(*_: object) -> None:
    """The signal's number arrives through the wake-up descriptor."""


class _Relay:
    def __init__(self, pid: int, command: Sequence[str]) -> None:
        """Call with every signal blocked."""
        self._pid = pid
        self._leads = os.getpgrp() == os.getpid()
        self._stopped_by: int | None = None
        self._stop_asked_at = -_STOP_EXPECTED_S
        self._terminal: int | None = None
        with contextlib.suppress(OSError):
            self._terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK) if self._leads else None
        self._witnesses = [SignalWitness(_RELAYED, command, in_own_group) for in_own_group in (False, True)]
        self._signals, wakes = os.pipe()
        for end in (self._signals, wakes):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(wakes, warn_on_full_buffer=False)
        for number in (*_RELAYED, signal.SIGCHLD):
            signal.signal(number, _do_nothing)

    def wait(self, attend: Callable[[int], object] | None) -> int:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        try:
            while (status := self._poll()) is None:
                if attend:
                    attend(self._pid)
                self._follow_job_control()
                sockets = {each.socket.fileno(): each for each in self._witnesses if each.socket}
                patience_s = None if self._terminal is None and attend is None else _LOOK_EVERY_S
                for ready in select.select([self._signals, *sockets], [], [], patience_s)[0]:
                    if ready in sockets:
                        sockets[ready].listen()
                self._relay()
            return status
        finally:
            self._move_terminal(self._pid, os.getpgrp())
            for witness in self._witnesses:
                witness.close()

    def _poll(self) -> int | None:
        while (change := os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
            if not (os.WIFSTOPPED(change[1]) or os.WIFCONTINUED(change[1])):
                return os.waitstatus_to_exitcode(change[1])
            self._stopped_by = os.WSTOPSIG(change[1]) if os.WIFSTOPPED(change[1]) else None
        return None

    def _received(self) -> list[int]:
        with contextlib.suppress(BlockingIOError):
            return [number for number in os.read(self._signals, 4096) if number != signal.SIGCHLD]
        return []

    def _has_own_group(self) -> bool:
        """`timeout` and `os.setpgrp()` start a new group. Run bare, the command would lead this one and stay in it."""
        with contextlib.suppress(OSError):
            return os.getpgid(self._pid) != os.getpgrp()
        return False

    def _relay(self) -> None:
        """A signal that comes while others are dealt with waits for a turn of its own, as its sender needs one."""
        waiting = self._received()
        while waiting:
            numbers, began = set(waiting), time.monotonic()
            time.sleep(_SENDERS_TURN_S)
            waiting += self._received()
            self._deal_with([number for number in waiting if number in numbers], began)
            waiting = [number for number in waiting if number not in numbers]

    def _deal_with(self, received: list[int], began: float) -> None:
        for witness in self._witnesses:
            witness.ask()
        to_group, to_all = (Counter(witness.seen_around(began, received)) for witness in self._witnesses)
        self._follow_job_control()
        for number, times in Counter(received).items():
            if number == signal.SIGCONT:
                self._stop_asked_at = -_STOP_EXPECTED_S
            elif number in _JOB_CONTROL:
                self._stop_asked_at = began
            with contextlib.suppress(OSError):
                self._pass_on(number, times, to_group[number], to_all[number])

    def _pass_on(self, number: int, times: int, to_group: int, to_all: int) -> None:
        if to_all or (to_group and not self._has_own_group()):
            return
        send: Callable[[int, int], None]
        if to_group and self._leads:
            send = os.killpg
        else:
            send = os.kill
            times -= to_group
        for sent in range(times):
            if sent:
                time.sleep(_SENDERS_TURN_S)  # Otherwise the kernel would merge the signals into one.
            send(self._pid, number)

    def _move_terminal(self, holder: int, to: int) -> bool:
        with contextlib.suppress(OSError), signals_blocked():
            if self._terminal is not None and os.tcgetpgrp(self._terminal) == holder:
                os.tcsetpgrp(self._terminal, to)
                return True
        return False

    def _follow_job_control(self) -> None:
        """Give the terminal to a command with a group of its own, and stop when Ctrl-Z has stopped the command."""
        apart = self._leads and self._has_own_group()
        if apart and self._move_terminal(os.getpgrp(), self._pid):
            self._stopped_by = None
            self._continue_if_stopped()
        asked = time.monotonic() - self._stop_asked_at < _STOP_EXPECTED_S
        if self._stopped_by and (asked or (apart and self._stopped_by in _JOB_CONTROL)):
            number = self._stopped_by if self._stopped_by in _JOB_CONTROL else signal.SIGTSTP
            self._stopped_by, self._stop_asked_at = None, -_STOP_EXPECTED_S
            signal.signal(number, signal.SIG_DFL)
            os.kill(0 if apart else os.getpid(), number)  # a shell waits until all of a pipeline has stopped
            signal.signal(number, _do_nothing)

    def _continue_if_stopped(self) -> None:
        """It may have read from the terminal before it was given it."""
        import psutil

        with contextlib.suppress(psutil.Error, OSError):
            job = psutil.Process(self._pid)
            if any(each.status() == psutil.STATUS_STOPPED for each in (job, *job.children(recursive=True))):
                os.killpg(self._pid, signal.SIGCONT)


def run_command(
    command: Sequence[str],
    environment: Mapping[str, str],
    stdout: int | None,
    runtime: Path | None,
    started: Callable[[int], object],
    attend: Callable[[int], object] | None = None,
) -> int:
    """Returns the status as subprocess does. From then on, no signal that can be caught ends this process.

    `started` and `attend` get the command's pid: the first once, and the second several times a second.
    """
    with signals_blocked() as blocked:
        job = start_command(command, environment, runtime, blocked, take_over_ignored_signals(), stdout=stdout)
        relay = _Relay(job.pid, command)
        started(job.pid)
        job.returncode = relay.wait(attend)
    return job.returncode


def end_as(status: int) -> int:
    """A command that a signal ended makes this process end by the same one."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    else:  # Python restores the default handlers as it exits
        signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
    return shell_status(status)
