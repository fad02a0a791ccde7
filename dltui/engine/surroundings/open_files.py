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
_MOST_GLIMPSED = 200


def _is_only_written(link: str) -> bool:
    """The link's own permissions tell how the file was opened."""
    with contextlib.suppress(OSError):
        return not os.lstat(link).st_mode & stat.S_IRUSR
    return False


def open_to_read(pid: int) -> set[str]:
    descriptors = [each for each in procfs.numbered(f"/proc/{pid}/fd") if each >= _FIRST_OWN_DESCRIPTOR]
    links = (f"/proc/{pid}/fd/{descriptor}" for descriptor in descriptors[:_MOST_DESCRIPTORS])
    return {path for link in links if (path := procfs.link(link)).startswith(os.sep) and not _is_only_written(link)}


def mapped(pid: int) -> set[str]:
    lines = procfs.read_whole(f"/proc/{pid}/maps").splitlines()
    return {os.fsdecode(line[line.index(b" /") + 1 :]) for line in lines if b" /" in line}


def _next_descriptors(pid: int) -> list[int]:
    taken = set(procfs.numbered(f"/proc/{pid}/fd"))
    return list(islice((each for each in count(_FIRST_OWN_DESCRIPTOR) if each not in taken), _NEXT_DESCRIPTORS))


def glimpse(pids: list[int]) -> list[str]:
    """Catches files that are open for microseconds, by looking again and again at the numbers that they would get."""
    last_seen = {f"/proc/{pid}/fd/{descriptor}": "" for pid in pids for descriptor in _next_descriptors(pid)}
    found: list[str] = []
    until = time.monotonic() + _GLIMPSE_S
    while time.monotonic() < until and len(found) < _MOST_GLIMPSED and procfs.link(f"/proc/{pids[-1]}/exe"):
        for link, before in last_seen.items():
            path = last_seen[link] = procfs.link(link)
            if path != before and path.startswith(os.sep) and not _is_only_written(link):
                found.append(path)
        time.sleep(_BETWEEN_GLIMPSES_S)
    return found
