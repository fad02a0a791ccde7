"""Where dltui keeps what it has unpacked from datasets."""

from __future__ import annotations

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """It is a folder of its own for each user, even where several share DLTUI_CACHE."""
    if chosen := os.environ.get("DLTUI_CACHE") or os.environ.get("DLTUI_HOME"):
        base = Path(os.path.expanduser(chosen)).absolute()
    else:
        base = user_cache_path("dltui")
    return base / f"unpacked-{os.getuid()}"
