"""Ending a trial's processes so that nothing of them is left."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterable
from pathlib import Path

from dltui.guard.client import Guard

STOP_SIGNAL = signal.SIGUSR2


def _members(group: int) -> list[int]:
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            pid = int(entry.name)
            if os.getpgid(pid) == group:
                found.append(pid)
    return found


def end_group(group: int, guard: Guard) -> None:
    """SIGTERM comes first: multiprocessing's tracker outlives it and frees shared memory."""
    members = [group]
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, 0)
        members += _members(group)
        guard.end_group(group)
        os.killpg(group, signal.SIGTERM)
        for _ in range(20):
            time.sleep(0.005)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)
    remove_shared_files(members)


def remove_shared_files(pids: Iterable[int]) -> None:
    """torch names a batch's shared memory after its process, and a kill can come before it is unlinked."""
    own = set(map(str, pids))
    for file in Path("/dev/shm").glob("torch_*_*"):
        if file.name.split("_")[1] in own:
            with contextlib.suppress(OSError):
                file.unlink()


def yield_to_other_jobs() -> None:
    """Asks the kernel to end this process first if memory runs out, and not somebody's training."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
