"""The folder that holds an engine's sockets and temporary files."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from dltui.model.errors import UsageError

_LONGEST_ROOT = 36  # A socket's path may have 108 bytes, and multiprocessing puts its own below a trial's folder.


def runtime_folder() -> Path:
    """Private, and on a local disk."""
    reason = None
    for root in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"):
        try:
            if root and len(os.fsencode(os.path.abspath(root))) <= _LONGEST_ROOT:
                return Path(tempfile.mkdtemp(prefix="dltui-", dir=os.path.abspath(root)))
        except OSError as error:
            reason = reason or f"{root}: {error.strerror}"
    raise UsageError(f"cannot make a temporary folder ({reason}); set TMPDIR")
