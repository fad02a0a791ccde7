"""The guarded processes: what they have open, and ending them all at once."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path

import psutil

_FREEZING_PATIENCE_S = 1.0
_STILL = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


def guarded() -> list[psutil.Process]:
    """The guard adopts every orphan, so none leaves this list by starting a session or a daemon."""
    return psutil.Process().children(recursive=True)


def in_group(group: int) -> list[psutil.Process]:
    members = []
    for process in guarded():
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(process.pid) == group:
                members.append(process)
    return members


def process_of(thread: int) -> int:
    return int(Path(f"/proc/{thread}/status").read_bytes().partition(b"\nTgid:")[2].split()[0])


def lineage(pid: int) -> list[psutil.Process]:
    """That process and then its parents, up to the guard. It is empty for a process that is not guarded."""
    line: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):
        process: psutil.Process | None = psutil.Process(pid)
        while process is not None:
            if process.pid == os.getpid():
                return line
            line.append(process)
            process = process.parent()
    return []


def is_guarded(pid: int) -> bool:
    """Whether it runs under the guard. One that has gone counts too, as nothing can harm it."""
    return bool(lineage(pid)) or not psutil.pid_exists(pid)


def written_by(pid: int) -> set[str]:
    """The files that it has open for writing. psutil would also ask the storage about each one."""
    paths = set()
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                if descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                    paths.add(os.readlink(descriptor))
    return paths


def is_written_from_outside(path: str) -> bool:
    """Whether a process that is not guarded has this file open for writing."""
    return any(path in written_by(pid) and not is_guarded(pid) for pid in psutil.pids())


def mapped_by(pid: int) -> set[str]:
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/maps").read_bytes().splitlines()
        return {os.fsdecode(line.split(maxsplit=5)[-1]) for line in lines}
    return set()


def command_of(process: psutil.Process) -> list[str]:
    with contextlib.suppress(psutil.Error):
        return process.cmdline()
    return []


def _is_resource_tracker(process: psutil.Process) -> bool:
    """multiprocessing's tracker frees the others' shared memory once they have gone, and then ends by itself."""
    return any(word.startswith("from multiprocessing.resource_tracker import") for word in command_of(process))


def freeze(find: Callable[[], list[psutil.Process]]) -> list[psutil.Process]:
    """Stops them before any is killed, so that no parent sees its child end and goes on to its next line."""
    deadline = time.monotonic() + _FREEZING_PATIENCE_S
    were_still: list[psutil.Process] = []
    while True:
        processes = [process for process in find() if not _is_resource_tracker(process)]
        moving = []
        for process in processes:
            with contextlib.suppress(psutil.Error):
                if process.status() not in _STILL:
                    process.suspend()
                    moving.append(process)
        # One may have forked just before it stopped, so the list must also be the same twice.
        if (not moving and processes == were_still) or time.monotonic() > deadline:
            return processes
        were_still = [] if moving else processes
        time.sleep(0.002)


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
