"""Where dltui keeps what it has unpacked from datasets."""

from __future__ import annotations

import os
from pathlib import Path

# A home folder is often remote, and has a quota that cannot be seen and that checkpoints need.
_LOCAL_DISK = Path("/var/tmp")


def cache_folder() -> Path:
    """It is a folder of its own for each user, even where several share DLTUI_CACHE."""
    if chosen := os.environ.get("DLTUI_CACHE") or os.environ.get("DLTUI_HOME"):
        return Path(os.path.expanduser(chosen)).absolute() / f"unpacked-{os.getuid()}"
    return _LOCAL_DISK / f"dltui-unpacked-{os.getuid()}"
