"""The reads of /proc that are frequent, or that a job's supervisor makes. psutil makes the others.

What has gone, or is not this user's to read, is empty. Nothing may read `smaps` or `smaps_rollup`, as psutil's
`memory_full_info` and `memory_maps` do, because that holds the job's memory lock.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

TICK_S = 1 / os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Stat(NamedTuple):
    """A process or a thread at one moment."""

    pid: int
    name: str
    state: str
    parent: int
    group: int
    session: int
    threads: int
    start: int
    """In clock ticks since the machine started."""
    cpu_s: float
    reaped_cpu_s: float
    resident: int
    caught: int
    """A bit for each signal that has a handler, the lowest for signal 1."""
    ignored: int
    """A bit for each signal that is ignored."""
    wait_status: int | None
    """How it ended, if it has. The kernel shows 0 for another user's process."""

    def ignores(self, signal: int) -> bool:
        return bool(self.ignored & (1 << (signal - 1)))

    @property
    def is_alive(self) -> bool:
        """A process whose main thread has ended looks dead while its other threads run on."""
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


def _file(name: str, pid: int, thread: int | None) -> str:
    if thread:
        return f"/proc/{pid}/task/{thread}/{name}"
    return f"/proc/{pid}/{name}"


def pids() -> list[int]:
    return numbered("/proc")


def threads(pid: int) -> list[int]:
    return numbered(f"/proc/{pid}/task")


def stat(pid: int, thread: int | None = None) -> Stat | None:
    head, _, tail = read(_file("stat", pid, thread)).rpartition(b")")  # The name may have brackets of its own.
    fields = tail.split()
    if not fields:
        return None
    return Stat(
        pid=thread or pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        state=fields[0].decode(),
        parent=int(fields[1]),
        group=int(fields[2]),
        session=int(fields[3]),
        threads=int(fields[17]),
        start=int(fields[19]),
        cpu_s=(int(fields[11]) + int(fields[12])) * TICK_S,
        reaped_cpu_s=(int(fields[13]) + int(fields[14])) * TICK_S,
        resident=int(fields[21]) * PAGE_BYTES,
        caught=int(fields[31]),
        ignored=int(fields[30]),
        wait_status=int(fields[49]) if len(fields) > 49 else None,
    )


def stats(pids: Iterable[int]) -> list[Stat]:
    """Processes that have gone are left out."""
    return [process for process in map(stat, pids) if process]


def reread(process: Stat) -> Stat | None:
    """The same process as it is now. None if it has gone, even if a later process has its pid."""
    current = stat(process.pid)
    if current and current.start == process.start:
        return current
    return None


def sleeps_in(pid: int, thread: int | None = None) -> bytes:
    """The kernel's function in which a thread sleeps. It is `0` for one that runs."""
    return read(_file("wchan", pid, thread))


def command(pid: int) -> list[str]:
    return [os.fsdecode(word) for word in read_whole(f"/proc/{pid}/cmdline").rstrip(b"\0").split(b"\0")]


def environment(pid: int) -> dict[str, str]:
    """The variables with which the process started."""
    entries = (os.fsdecode(entry).partition("=") for entry in read_whole(f"/proc/{pid}/environ").split(b"\0"))
    return {name: value for name, equals, value in entries if equals}


def users(pid: int) -> list[int]:
    """The process's real, effective, saved and file-system user."""
    line = read(f"/proc/{pid}/status").partition(b"\nUid:")[2].partition(b"\n")[0]
    return [int(uid) for uid in line.split()]


def owner(pid: int) -> int | None:
    """The process's effective user."""
    uids = users(pid)
    return uids[1] if uids else None


class Resident(NamedTuple):
    """A process's resident memory, in bytes."""

    anonymous: int
    of_files: int
    """This includes shared memory."""


def resident(pid: int) -> Resident:
    words = read(f"/proc/{pid}/statm").split()
    if not words:
        return Resident(0, 0)
    total, of_files = int(words[1]), int(words[2])
    return Resident((total - of_files) * PAGE_BYTES, of_files * PAGE_BYTES)


class Io(NamedTuple):
    bytes_written: int
    reads: int
    writes: int
    from_disk: int


def io(pid: int, thread: int | None = None) -> Io | None:
    """A process's figures include those of the children that it has collected. A thread's do not."""
    words = read(_file("io", pid, thread)).split()
    if len(words) < 10:
        return None
    return Io(int(words[3]), int(words[5]), int(words[7]), int(words[9]))


def bytes_read(process: Stat) -> int | None:
    """By the process itself. The kernel adds what its collected children have read, such as each epoch's workers."""
    readers = threads(process.pid) if process.reaped_cpu_s else [None]
    counts = (read(_file("io", process.pid, thread)).split() for thread in readers)
    amounts = [int(words[1]) for words in counts if words]
    return sum(amounts) if amounts else None


def sleeps_so_far(pid: int) -> int | None:
    """How often its main thread has gone to sleep."""
    words = read(f"/proc/{pid}/status").partition(b"\nvoluntary_ctxt_switches:")[2].split()
    return int(words[0]) if words else None


def queue_pipes(pid: int) -> dict[int, int]:
    """By inode, the first descriptor of each pipe of which it holds both ends, as it does of a queue's."""
    ends: dict[int, list[int]] = {}
    for descriptor in numbered(f"/proc/{pid}/fd"):
        if (target := link(f"/proc/{pid}/fd/{descriptor}")).startswith("pipe:["):
            ends.setdefault(int(target.removeprefix("pipe:[").removesuffix("]")), []).append(descriptor)
    return {inode: min(found) for inode, found in ends.items() if len(found) > 1 and min(found) > 2}


class Schedule(NamedTuple):
    """How the scheduler has treated a process's main thread."""

    running_ns: int
    delayed_ns: int
    turns: int


def schedule(pid: int) -> Schedule | None:
    words = read(f"/proc/{pid}/schedstat").split()
    if len(words) != 3 or words[2] == b"0":  # A kernel that keeps no such figures may show zeros.
        return None
    return Schedule(*map(int, words))
