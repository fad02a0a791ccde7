"""Ending a trial's processes so that nothing of them is left."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterable
from pathlib import Path

STOP_SIGNAL = signal.SIGUSR2


def end_group(group: int) -> None:
    """SIGTERM comes first: multiprocessing's tracker outlives it and frees shared memory."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        for _ in range(20):
            time.sleep(0.005)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


def remove_shared_files(pids: Iterable[int]) -> None:
    """torch names a batch's shared memory after its process, and a kill can come before it is unlinked."""
    for pid in pids:
        for file in Path("/dev/shm").glob(f"torch_{pid}_*"):
            with contextlib.suppress(OSError):
                file.unlink()
