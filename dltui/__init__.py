"""The terminal monitor for machine-learning data loaders."""

# This package is also imported by interpreters that lack its dependencies, so its names load on first use.
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dltui.api import profile
    from dltui.probe.stages import span
    from dltui.probe.watching import watch

__version__ = "0.1.0"
__all__ = ["profile", "span", "watch"]

_HOMES = {"profile": "dltui.api", "span": "dltui.probe.stages", "watch": "dltui.probe.watching"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dltui' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value
