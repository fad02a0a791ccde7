"""What has become of a log's engine, as far as the session's files tell."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import socket
import time
from pathlib import Path

from dltui.session.store import address_file, beside

_SILENT_S = 60


def full_disk_mark(log: Path) -> Path:
    """An empty file, which needs no space. It says that the engine ended without room for its last lines."""
    return beside(log, "disk-full", ".txt")


def is_being_written(log: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if address_file(log).is_file():
            return _is_locked(beside(log, "engine", ".txt")) or _may_be_running(log)
    return False


def _is_locked(file: Path) -> bool:
    """Unlike a socket or a pid, a lock shows from another container and from another private /tmp."""
    with contextlib.suppress(OSError):
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False


def _may_be_running(log: Path) -> bool:
    """For an engine without a lock: the file system has none, or an earlier release started it."""
    engine = dict(json.loads(address_file(log).read_bytes()))
    if engine.get("host") == socket.gethostname():
        return b"dltui.engine.main" in Path(f"/proc/{engine.get('pid')}/cmdline").read_bytes()
    with log.open("rb") as file:  # on NFS, only opening a file brings its time up to date
        return time.time() - os.fstat(file.fileno()).st_mtime < _SILENT_S
