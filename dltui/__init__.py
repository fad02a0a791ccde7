"""The terminal monitor for machine-learning data loaders."""

# Every Python process of a watched job imports this package as it starts, so it imports no library, not even
# `typing`. Its names load on first use.
from __future__ import annotations

import os

from dltui.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from dltui.api import profile
    from dltui.probe.job.watch import watch
    from dltui.probe.measure.spans import span

__version__ = VERSION
__all__ = ["profile", "span", "watch"]

_HOMES = {"profile": "dltui.api", "span": "dltui.probe.measure.spans", "watch": "dltui.probe.job.watch"}

# By this, a session that goes inside a job tells whether the dltui that the job has imported is of its own release.
try:
    _written_at: int | None = os.stat(__file__).st_mtime_ns
except OSError:  # It lies in an archive.
    _written_at = None


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dltui' has no attribute {name!r}")
    from dltui.probe.safety.importing import import_apart_from_project

    value = globals()[name] = getattr(import_apart_from_project(_HOMES[name]), name)
    return value
