"""The terminal monitor for machine-learning data loaders."""

# Every Python process of a watched job imports this package as it starts, so it imports nothing itself, not even
# `typing`. Its names load on first use.
from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from dltui.api import profile
    from dltui.probe.stages import span
    from dltui.probe.watching import watch

__version__ = "0.1.0"
__all__ = ["profile", "span", "watch"]

_HOMES = {"profile": "dltui.api", "span": "dltui.probe.stages", "watch": "dltui.probe.watching"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dltui' has no attribute {name!r}")
    from dltui.probe.importing import import_apart_from_project

    value = globals()[name] = getattr(import_apart_from_project(_HOMES[name]), name)
    return value
