"""Plain reads of /proc. What has gone, or is not this user's to read, is empty."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

TICK_S = 1 / os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Stat(NamedTuple):
    """Of a process or of a thread."""

    pid: int
    name: str
    state: str
    parent: int
    threads: int
    start: int
    """In clock ticks since the machine started."""
    cpu_s: float
    reaped_cpu_s: float
    resident: int
    caught: int
    """A bit for each signal that has a handler, the lowest for signal 1."""

    @property
    def is_alive(self) -> bool:
        return self.state not in "ZX" or self.threads > 1

    @property
    def birth(self) -> tuple[int, int]:
        """Sorts by age."""
        return self.start, self.pid

    @property
    def age_s(self) -> float:
        return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - self.start * TICK_S)


def read(path: str) -> bytes:
    """A small file. It is called thousands of times a second, so it makes three system calls and no file object."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def read_whole(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def numbered(folder: str) -> list[int]:
    with contextlib.suppress(OSError):
        return [int(name) for name in os.listdir(folder) if name.isdecimal()]
    return []


def link(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(path)
    return ""


def stat(pid: int, thread: int | None = None) -> Stat | None:
    head, _, tail = read(f"/proc/{pid}/task/{thread}/stat" if thread else f"/proc/{pid}/stat").rpartition(b")")
    if not (fields := tail.split()):
        return None
    return Stat(
        pid=thread or pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        state=fields[0].decode(),
        parent=int(fields[1]),
        threads=int(fields[17]),
        start=int(fields[19]),
        cpu_s=(int(fields[11]) + int(fields[12])) * TICK_S,
        reaped_cpu_s=(int(fields[13]) + int(fields[14])) * TICK_S,
        resident=int(fields[21]) * _PAGE_BYTES,
        caught=int(fields[31]),
    )


def command(pid: int) -> list[str]:
    return [os.fsdecode(word) for word in read_whole(f"/proc/{pid}/cmdline").rstrip(b"\0").split(b"\0")]


def environment(pid: int) -> dict[str, str]:
    """As it was when the process started."""
    entries = (os.fsdecode(entry).partition("=") for entry in read_whole(f"/proc/{pid}/environ").split(b"\0"))
    return {name: value for name, equals, value in entries if equals}


def owner(pid: int) -> int | None:
    """Its effective user."""
    uids = read(f"/proc/{pid}/status").partition(b"\nUid:")[2].split()
    return int(uids[1]) if uids else None


class Io(NamedTuple):
    bytes_written: int
    reads: int
    writes: int
    from_disk: int


def io(pid: int, thread: int | None = None) -> Io | None:
    words = read(f"/proc/{pid}/task/{thread}/io" if thread else f"/proc/{pid}/io").split()
    return Io(int(words[3]), int(words[5]), int(words[7]), int(words[9])) if len(words) > 9 else None


class Schedule(NamedTuple):
    """Of a process's main thread."""

    running_ns: int
    delayed_ns: int
    turns: int


def schedule(pid: int) -> Schedule | None:
    words = read(f"/proc/{pid}/schedstat").split()
    return Schedule(*map(int, words)) if len(words) == 3 else None
