"""Process trees: who belongs to one, and what they use."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

import psutil

from dltui.protocol.events import ProcessRow

GONE = (psutil.Error, OSError)
_STATES = {"running": "running", "disk-sleep": "on disk", "stopped": "stopped", "zombie": "dead"}
_EXIT_CODE_FIELD = 49  # of those after the name


class ProcessTable:
    """Parents are noted when a process is first seen, so that each tick only lists pids."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[psutil.Process, int]] = {}
        self._children: dict[int, list[int]] = {}

    def refresh(self) -> None:
        pids = set(psutil.pids())
        if pids == self._known.keys():
            return
        self._known = {pid: known for pid, known in self._known.items() if pid in pids}
        for pid in pids - self._known.keys():
            with contextlib.suppress(*GONE):
                process = psutil.Process(pid)
                self._known[pid] = process, process.ppid()
        self._children = defaultdict(list)
        for pid, (_, parent) in self._known.items():
            self._children[parent].append(pid)

    def get(self, pid: int) -> psutil.Process | None:
        return self._known[pid][0] if pid in self._known else None

    def children(self, pid: int) -> list[int]:
        return self._children.get(pid, [])

    def tree(self, root: int, without: Iterable[int] = ()) -> list[psutil.Process]:
        seen, pending, found = {os.getpid(), *without} - {root}, [root], []
        while pending:
            pid = pending.pop()
            if pid in self._known and pid not in seen:
                seen.add(pid)
                found.append(self._known[pid][0])
                pending += self._children.get(pid, ())
        return found


def is_alive(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def cpu_seconds(processes: Iterable[psutil.Process]) -> dict[int, tuple[float, float]]:
    """Each process's own CPU time, and that of the children that it has reaped."""
    found = {}
    for process in processes:
        with contextlib.suppress(*GONE):
            times = process.cpu_times()
            found[process.pid] = times.user + times.system, times.children_user + times.children_system
    return found


def resident_bytes(processes: Iterable[psutil.Process]) -> int:
    """An upper bound on the tree's memory that costs next to nothing."""
    total = 0
    for process in processes:
        with contextlib.suppress(*GONE):
            total += process.memory_info().rss
    return total


def allocated_bytes(process: psutil.Process) -> int:
    """Resident memory that is no file's and not in /dev/shm."""
    with contextlib.suppress(*GONE):
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)
    return 0


def _exited_cleanly(pid: int) -> bool:
    """torch ends a worker whose data has run out, and collects it only when the epoch ends."""
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[_EXIT_CODE_FIELD:][:1] == [b"0"]


def describe(process: psutil.Process) -> ProcessRow:
    """A row of the Workers tab. What the platform does not tell is left out."""
    row: ProcessRow = {"pid": process.pid}
    with contextlib.suppress(*GONE, AttributeError), process.oneshot():
        row["state"] = _STATES.get(process.status(), "waiting")
        if row["state"] == "dead" and _exited_cleanly(process.pid):
            row["state"] = "ended"
        row["threads"] = process.num_threads()
        row["files"] = process.num_fds()
        row["files_limit"] = process.rlimit(psutil.RLIMIT_NOFILE)[0]
        cpus = process.cpu_affinity()
        row["cpus"], row["affinity"] = len(cpus), _ranges(cpus)
        row["read"] = process.io_counters().read_chars
    return row


def _ranges(cpus: list[int]) -> str:
    present = set(cpus)
    firsts, lasts = [cpu for cpu in cpus if cpu - 1 not in present], [cpu for cpu in cpus if cpu + 1 not in present]
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
