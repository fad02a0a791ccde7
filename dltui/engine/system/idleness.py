"""Telling a process that waits to be asked, such as a server, an editor's helper or an idle notebook, from a job.

Using no CPU is not enough, as a job may be stuck, or wait for a GPU or for storage. Only one that is seen to wait for
requests is idle. Whatever cannot be read leaves a process a job.
"""

from __future__ import annotations

import contextlib
import math
import os
import stat
import termios
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat

_LOOKS, _BETWEEN_LOOKS_S = 6, 0.05
_QUIET_CORES = 0.01
_BUSY_CORES = 0.2
_TICK_S = 0.0004  # A thread that runs for less each time that it wakes only checks whether to stop.
_STANDARD_STREAMS = 3
_TCP_LISTENS, _UNIX_LISTENS = b"0A", b"00010000"
# Parts of the names of the kernel's functions in which a thread sleeps.
_EVENT_LOOP = (b"ep_poll", b"epoll", b"accept", b"skb_wait_for_more")
_POLL = (b"poll", b"select")
_READ = (b"pipe_read", b"pipe_wait", b"unix_stream")
_TERMINAL_READ = (b"tty_read", b"wait_woken")


class Channels(NamedTuple):
    """The ways by which a process can be asked for something."""

    listens: bool = False
    """On a TCP port."""
    listens_locally: bool = False
    """On a Unix socket, as a job that shares tensors does too."""
    calls_out: bool = False
    """Whether it has a TCP connection that it made itself, as to storage."""
    is_fed: bool = False
    """Whether its parent can write to it."""
    has_terminal: bool = False
    edits_a_line: bool = False
    """Whether its terminal passes on single keys, as it does for a prompt."""


class Conduct(NamedTuple):
    """What a process did during a short look."""

    places: Sequence[bytes]
    """Where its main thread slept, at each look."""
    wakes: int
    main_s: float
    """On a core. It is infinite where the system does not tell, so that the process never counts as quiet."""
    cores: float
    """Of all its threads."""

    def looks_in(self, names: tuple[bytes, ...]) -> int:
        return sum(any(name in place for name in names) for place in self.places)

    def stays_in(self, names: tuple[bytes, ...]) -> bool:
        return self.looks_in(names) >= len(self.places) - 1

    @property
    def is_busy(self) -> bool:
        return self.cores >= _BUSY_CORES


def _descriptors(pid: int) -> dict[int, str]:
    return {number: procfs.link(f"/proc/{pid}/fd/{number}") for number in procfs.numbered(f"/proc/{pid}/fd")}


def _rows(pid: int, table: str) -> list[list[bytes]]:
    return [line.split() for line in procfs.read_whole(f"/proc/{pid}/net/{table}").splitlines()[1:]]


def _port(address: bytes) -> bytes:
    return address.rpartition(b":")[2]


def _is_only_read(pid: int, descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        return not os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & stat.S_IWUSR
    return False


class _PipeEnds(NamedTuple):
    read: set[str]
    written: set[str]


def _pipe_ends(pid: int, first_descriptor: int = 0) -> _PipeEnds:
    ends = _PipeEnds(set(), set())
    for number, name in _descriptors(pid).items():
        if number >= first_descriptor and name.startswith("pipe:"):
            (ends.read if _is_only_read(pid, number) else ends.written).add(name)
    return ends


def is_piped_to_by_parent(process: Stat) -> bool:
    """A standard input that both have inherited does not count, as the parent only reads it too."""
    return bool(_pipe_ends(process.pid).read & _pipe_ends(process.parent).written)


def answers_its_parent(process: Stat) -> bool:
    """Whether it has one pipe for its parent's requests and one for its answers, apart from its standard streams.

    A sweep's driver talks to a job through those streams, or through a queue of which both hold both ends.
    """
    own, parents = _pipe_ends(process.pid, _STANDARD_STREAMS), _pipe_ends(process.parent)
    requests = (own.read - own.written) & parents.written
    answers = (own.written - own.read) & parents.read
    return bool(requests and answers)


def _edits_a_line(pid: int) -> bool:
    """A job in the background shares its terminal with the shell's prompt."""
    fields = procfs.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields or fields[2] != fields[5]:  # Its group, and the terminal's foreground group.
        return False
    with contextlib.suppress(OSError, termios.error):
        terminal = os.open(f"/proc/{pid}/fd/0", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return not termios.tcgetattr(terminal)[3] & termios.ICANON
        finally:
            os.close(terminal)
    return False


def channels_of(process: Stat) -> Channels:
    pid, files = process.pid, _descriptors(process.pid)
    sockets = {name[8:-1].encode() for name in files.values() if name.startswith("socket:[")}
    tcp, unix = [], []
    if sockets:
        tcp = [row for table in ("tcp", "tcp6") for row in _rows(pid, table) if sockets.intersection(row[9:10])]
        unix = [row for row in _rows(pid, "unix") if sockets.intersection(row[6:7])]
    ports = {_port(row[1]) for row in tcp if row[3] == _TCP_LISTENS}
    has_terminal = files.get(0, "").startswith("/dev/pts/")
    return Channels(
        listens=bool(ports),
        listens_locally=any(row[3] == _UNIX_LISTENS for row in unix),
        calls_out=any(ports.isdisjoint(map(_port, row[1:3])) for row in tcp),
        is_fed=is_piped_to_by_parent(process) or files.get(0, "").startswith("socket:"),
        has_terminal=has_terminal,
        edits_a_line=has_terminal and _edits_a_line(pid),
    )


def may_be_idle(pid: int, channels: Channels) -> bool:
    """Whether it is worth the time of a look."""
    if channels.listens or channels.listens_locally or channels.edits_a_line:
        return True
    place = procfs.sleeps_in(pid)
    return any(name in place for name in (*_EVENT_LOOP, *_READ, *_TERMINAL_READ))


def _used(pid: int) -> tuple[int, float | None, float]:
    """Its main thread's sleeps and seconds on a core, and the seconds of all its threads."""
    schedule, process = procfs.schedule(pid), procfs.stat(pid)
    main_s = schedule.running_ns / 1e9 if schedule else None
    return procfs.sleeps_so_far(pid) or 0, main_s, process.cpu_s if process else 0


def conduct_of(pids: Iterable[int]) -> dict[int, Conduct]:
    """One look of a third of a second serves them all."""
    began, before = time.perf_counter(), {pid: _used(pid) for pid in pids}
    places: dict[int, list[bytes]] = {pid: [] for pid in before}
    for _ in range(_LOOKS if before else 0):
        time.sleep(_BETWEEN_LOOKS_S)
        for pid, seen in places.items():
            seen.append(procfs.sleeps_in(pid))
    seconds, found = time.perf_counter() - began, {}
    for pid, (sleeps, main_s, all_s) in before.items():
        now = _used(pid)
        ran_s = math.inf if now[1] is None or main_s is None else now[1] - main_s
        found[pid] = Conduct(places[pid], now[0] - sleeps, ran_s, (now[2] - all_s) / seconds)
    return found


def _serves(channels: Channels, conduct: Conduct) -> bool:
    is_quiet = conduct.main_s < _QUIET_CORES * _LOOKS * _BETWEEN_LOOKS_S
    if channels.calls_out and not is_quiet:  # An event loop may be fetching a job's data.
        return False
    if (channels.listens or channels.listens_locally) and conduct.looks_in(_EVENT_LOOP):
        return conduct.wakes > 0 or not conduct.is_busy  # Work that nobody has asked for is a training thread's.
    if not channels.listens or channels.calls_out:
        return False
    only_ticks = conduct.wakes > 1 and conduct.main_s < conduct.wakes * _TICK_S and not conduct.is_busy
    return is_quiet and (only_ticks or conduct.stays_in(_POLL))


def _awaits_input(channels: Channels, conduct: Conduct) -> bool:
    if conduct.is_busy or (conduct.wakes > 1 and not channels.edits_a_line):
        return False
    if channels.edits_a_line and conduct.stays_in(_POLL):
        return True
    if channels.calls_out:
        return False
    is_asked_by_parent = channels.is_fed and conduct.stays_in((*_READ, *_EVENT_LOOP))
    return is_asked_by_parent or (channels.has_terminal and conduct.stays_in(_TERMINAL_READ))


def is_idle(channels: Channels, conduct: Conduct) -> bool:
    return _serves(channels, conduct) or _awaits_input(channels, conduct)
