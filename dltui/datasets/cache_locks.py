"""Who may make a file of the cache, and who may remove one. Some NFS and Lustre mounts refuse every lock."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_BEAT_S = 0.5
_SILENT_S = 90
"""NFS may show a file's old time for a minute."""


def _mark_of(path: Path) -> Path:
    return path.with_suffix(".kept")


def keep(file: BinaryIO, path: Path) -> None:
    """It is not removed while `file` is open. Without a lock nobody can tell when that ends, so it is kept for good."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH)
    except OSError:
        _mark_of(path).touch()


def remove_if_unused(path: Path) -> bool:
    # NFS gives an exclusive lock only on a file that is open for writing.
    with contextlib.suppress(OSError), open(path, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not _mark_of(path).exists():
            path.unlink()
            return True
    return False


def keep_part(file: BinaryIO) -> None:
    with contextlib.suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_SH)


def remove_part(path: Path) -> None:
    """Remove an unfinished file that has long been silent. Nobody reads it, so only a writer's lock can keep it."""
    with contextlib.suppress(OSError), open(path, "r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        except OSError:
            pass
        path.unlink()


@contextlib.contextmanager
def turn_to_make(path: Path) -> Iterator[None]:
    """It saves ranks from doing the same work. Two that make a file at once do each other no harm."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file, contextlib.ExitStack() as held:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            held.enter_context(_claimed(path.with_suffix(".claim")))
        else:
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # Closing is not enough if another thread has forked.
        yield


@contextlib.contextmanager
def _claimed(claim: Path) -> Iterator[None]:
    """The holder keeps touching its claim, which tells the others that it has not been killed."""
    is_done = threading.Event()

    def beat() -> None:
        while not is_done.wait(_BEAT_S):
            with contextlib.suppress(OSError):
                os.utime(claim)

    _take(claim)
    thread = threading.Thread(target=beat, name="dltui-claim", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
        claim.unlink(missing_ok=True)


def _take(claim: Path) -> None:
    """Silence is timed by this machine's clock alone, since the file server's may differ."""
    last_beat, heard_at = None, time.monotonic()
    while True:
        with contextlib.suppress(FileExistsError):
            claim.touch(0o600, exist_ok=False)
            return
        with contextlib.suppress(FileNotFoundError):
            if (beat := claim.lstat().st_mtime_ns) != last_beat:
                last_beat, heard_at = beat, time.monotonic()
            elif time.monotonic() - heard_at > _SILENT_S:
                claim.unlink()
        time.sleep(_BEAT_S)
