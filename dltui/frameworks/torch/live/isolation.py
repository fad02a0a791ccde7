"""Cutting a fork off from what it shares with the job: descriptors, memory and signal handlers.

All of this runs in the fork. What is cut off is replaced by something that shows whether the loading has used it.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import select
import signal
import socket
import stat
import struct
import sys
import termios
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from dltui.frameworks.obstacles import Obstacle
from dltui.probe.safety.forks import keep_forever

libc = ctypes.CDLL(None, use_errno=True)

_SET_NAME = 15  # It is from linux/prctl.h.
_STANDARD_STREAMS = {0, 1, 2}
_ONE_FOR_EACH_WORKER = "Open it in each worker: in a worker_init_fn, or whenever os.getpid() has changed."

left_alone: set[int] = set()
"""Descriptors of dltui's own that a fork is to keep."""


def open_descriptors() -> set[int]:
    listed = {int(name) for name in os.listdir("/proc/self/fd")} - left_alone
    return {each for each in listed if os.path.lexists(f"/proc/self/fd/{each}")}  # The listing had one of its own.


def point_at_nothing(descriptors: Iterable[int]) -> None:
    """Closing them would let later files take their numbers, to which the job's objects still refer."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor, inheritable=descriptor in _STANDARD_STREAMS)
    os.close(nothing)


class _File(NamedTuple):
    path: str
    descriptor: int
    position: int


class Descriptors:
    """Files that are only read get positions of their own, and lose their locks. All else becomes a trap for writes."""

    def __init__(self, inherited: Iterable[int]) -> None:
        self._files: list[_File] = []
        self.edited_files: list[str] = []
        """The job writes these too, so a copy could get what is out of date or half written. Reading them fails."""
        self._traps: dict[int, str] = {}
        self._sprung = select.poll()
        for descriptor in inherited:
            self._replace(descriptor)

    def _replace(self, descriptor: int) -> None:
        mode = os.fstat(descriptor).st_mode
        name = os.readlink(f"/proc/self/fd/{descriptor}")
        access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        if stat.S_ISCHR(mode):
            return
        if access == os.O_RDWR and stat.S_ISREG(mode) and os.fstat(descriptor).st_nlink:
            self.edited_files.append(name)
        if access == os.O_RDONLY and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            with suppress(OSError):
                self._reopen(descriptor, name)
                return
        if stat.S_ISSOCK(mode):
            # It reads as a connection that the server has closed, so a pool of connections makes a new one.
            trap, stand_in = socket.socketpair()
            trap.shutdown(socket.SHUT_WR)
            self._set_trap(descriptor, trap.detach(), stand_in.detach(), "a connection")
        elif stat.S_ISFIFO(mode):
            self._set_trap(descriptor, *os.pipe(), "a pipe")
        else:
            self._set_trap(descriptor, *os.pipe(), f"the file {name}")

    def _reopen(self, descriptor: int, path: str) -> None:
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
        os.lseek(own, position, os.SEEK_SET)
        os.dup2(own, descriptor, inheritable=False)
        self._files.append(_File(path, own, position))

    def _set_trap(self, descriptor: int, trap: int, stand_in: int, name: str) -> None:
        os.set_blocking(stand_in, False)
        os.dup2(stand_in, descriptor, inheritable=False)
        os.close(stand_in)
        self._traps[trap] = name
        self._sprung.register(trap, select.POLLIN)

    def check(self) -> None:
        """Raises Obstacle if anything that the job has open has been used."""
        for file in self._files:
            if os.lseek(file.descriptor, 0, os.SEEK_CUR) != file.position:
                raise Obstacle(
                    f"the loading reads {file.path} through a handle that the job holds open, "
                    "and workers would share its position",
                    _ONE_FOR_EACH_WORKER,
                )
        for trap, _ in self._sprung.poll(0):
            (unread,) = struct.unpack("i", fcntl.ioctl(trap, termios.FIONREAD, bytes(4)))
            if unread:
                raise Obstacle(
                    f"the loading writes to {self._traps[trap]} that the job holds open", _ONE_FOR_EACH_WORKER
                )


def ignore_the_jobs_signals() -> None:
    """A handler of the job's may save a checkpoint. If the job outlives a signal, so does this process."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT):
        libc.signal(number, libc._exit)  # A crash then leaves no core file as large as the job.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _protect_shared_memory() -> None:
    """A write would reach the job, and a lock that is taken there would stay taken if this process died."""
    with open("/proc/self/maps", "rb") as maps:
        areas = [line.split(maxsplit=2)[:2] for line in maps]
    for addresses, rights in areas:
        if rights == b"rw-s":
            start, end = (int(each, 16) for each in addresses.split(b"-"))
            libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.PROT_READ)


def _renew_output(is_quiet: bool) -> None:
    """The job's streams hold text that it has yet to write itself."""
    point_at_nothing(_STANDARD_STREAMS if is_quiet else [0])
    keep_forever((sys.stdout, sys.stderr))
    sys.stdout, sys.stderr = (
        open(number, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )


def _allow_more_descriptors() -> None:
    limits = (ctypes.c_ulong * 2)()
    open_files = 7  # RLIMIT_NOFILE. The job may have a module named `resource` of its own.
    if libc.getrlimit(open_files, limits) == 0:
        limits[0] = limits[1]
        libc.setrlimit(open_files, limits)


def name_process(name: str) -> None:
    libc.prctl(_SET_NAME, name.encode())


def isolate(own: int, is_quiet: bool) -> Descriptors:
    """Cut this fork off from the job. The descriptor `own` stays as it is."""
    _allow_more_descriptors()
    descriptors = Descriptors(open_descriptors() - _STANDARD_STREAMS - {own})
    _renew_output(is_quiet)
    _protect_shared_memory()
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # If memory runs out, the kernel ends this process before the job.
    return descriptors
