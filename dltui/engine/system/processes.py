"""Process trees: who belongs to one, and what they use."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

import psutil

from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat
from dltui.protocol.events import ProcessRow

_STATES = {"R": "running", "D": "on disk", "T": "stopped", "Z": "dead"}


class ProcessTable:
    """Parents are noted when a process is first seen, so that each tick only lists pids."""

    def __init__(self) -> None:
        self._first_seen: dict[int, Stat] = {}
        self._children: dict[int, list[int]] = {}

    def refresh(self) -> None:
        pids = set(procfs.pids())
        if pids == self._first_seen.keys():
            return
        known = {pid: process for pid, process in self._first_seen.items() if pid in pids}
        for process in procfs.stats(pids - known.keys()):
            known[process.pid] = process
        children = defaultdict(list)
        for process in known.values():
            children[process.parent].append(process.pid)
        self._first_seen, self._children = known, children

    def get(self, pid: int) -> Stat | None:
        """The process as it is now. None if it has gone, or has started since the last refresh."""
        first_seen = self._first_seen.get(pid)
        if first_seen is None:
            return None
        current = procfs.stat(pid)
        if current and current.start != first_seen.start:
            self._forget(first_seen)
            return None
        return current

    def _forget(self, process: Stat) -> None:
        """Its pid is another process's by now. The next refresh notes that one's parent."""
        del self._first_seen[process.pid]
        self._children[process.parent] = [pid for pid in self.children(process.parent) if pid != process.pid]

    def children(self, pid: int) -> list[int]:
        return self._children.get(pid, [])

    def tree(self, root: int, without: Iterable[int] = ()) -> list[Stat]:
        """The root and then its descendants, as they are now. This process and the trees `without` are left out."""
        seen = {os.getpid(), *without} - {root}
        pending = [root]
        found = []
        while pending:
            pid = pending.pop()
            if pid not in seen and (process := self.get(pid)):
                seen.add(pid)
                found.append(process)
                pending += self.children(pid)
        return found


def is_alive(pid: int) -> bool:
    process = procfs.stat(pid)
    return process is not None and process.is_alive


def _state_of(process: Stat) -> str:
    # A loader may end a worker whose data has run out, and collect it only when the epoch ends.
    if process.state == "Z" and process.wait_status == 0:
        return "ended"
    return _STATES.get(process.state, "waiting")


def describe(process: Stat) -> ProcessRow:
    """A row of the Workers tab. What this user may not read is left out."""
    row: ProcessRow = {"pid": process.pid, "state": _state_of(process), "threads": process.threads}
    with contextlib.suppress(psutil.Error, OSError):
        details = psutil.Process(process.pid)
        row["files"] = details.num_fds()
        row["files_limit"] = details.rlimit(psutil.RLIMIT_NOFILE)[0]
        cpus = details.cpu_affinity()
        row["cpus"] = len(cpus)
        row["affinity"] = _ranges(cpus)
    if (read := procfs.bytes_read(process)) is not None:
        row["read"] = read
    return row


def _ranges(cpus: list[int]) -> str:
    present = set(cpus)
    firsts = [cpu for cpu in cpus if cpu - 1 not in present]
    lasts = [cpu for cpu in cpus if cpu + 1 not in present]
    ranges = []
    for first, last in zip(firsts, lasts, strict=True):
        if first == last:
            ranges.append(str(first))
        else:
            ranges.append(f"{first}-{last}")
    return ",".join(ranges)
