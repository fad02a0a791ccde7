"""The files that a process has open or mapped, from /proc. None of this touches their storage."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from itertools import count, islice

from dltui.engine.system import procfs

_FIRST_OWN_DESCRIPTOR = 3
_MOST_DESCRIPTORS = 300
_NEXT_DESCRIPTORS = 2
_GLIMPSE_S = 0.8
_BETWEEN_GLIMPSES_S = 0.0003
_ENOUGH_GLIMPSED = 20


def _read_through(pid: int, descriptor: int) -> str | None:
    """The link's own permissions tell how the file was opened."""
    link = f"/proc/{pid}/fd/{descriptor}"
    path = procfs.link(link)
    with contextlib.suppress(OSError):
        if path.startswith(os.sep) and os.lstat(link).st_mode & stat.S_IRUSR:
            return path
    return None


def open_to_read(pid: int) -> set[str]:
    descriptors = [each for each in procfs.numbered(f"/proc/{pid}/fd") if each >= _FIRST_OWN_DESCRIPTOR]
    return {path for each in descriptors[:_MOST_DESCRIPTORS] if (path := _read_through(pid, each))}


def mapped(pid: int) -> set[str]:
    lines = procfs.read_whole(f"/proc/{pid}/maps").splitlines()
    return {os.fsdecode(line[line.index(b" /") + 1 :]) for line in lines if b" /" in line}


def _next_descriptors(pid: int) -> list[int]:
    taken = set(procfs.numbered(f"/proc/{pid}/fd"))
    return list(islice((each for each in count(_FIRST_OWN_DESCRIPTOR) if each not in taken), _NEXT_DESCRIPTORS))


def glimpse(pids: list[int]) -> set[str]:
    """Catches files that are open for microseconds, by looking again and again at the numbers that they would get."""
    watched = [(pid, descriptor) for pid in pids for descriptor in _next_descriptors(pid)]
    found: set[str] = set()
    until = time.monotonic() + _GLIMPSE_S
    while time.monotonic() < until and len(found) < _ENOUGH_GLIMPSED and procfs.link(f"/proc/{pids[-1]}/exe"):
        for pid, descriptor in watched:
            if (path := procfs.link(f"/proc/{pid}/fd/{descriptor}")).startswith(os.sep):
                found.add(path)
        time.sleep(_BETWEEN_GLIMPSES_S)
    return found
