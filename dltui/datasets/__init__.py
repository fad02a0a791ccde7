"""Dataset readers. docs/lerobot.md describes them."""

# Source detection imports this package too, so what needs torch loads on first use.
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dltui.datasets.lerobot.reader import LeRobotReader
    from dltui.datasets.lerobot.stream import LeRobotStream

__all__ = ["LeRobotReader", "LeRobotStream"]

_HOMES = {"LeRobotReader": "lerobot.reader", "LeRobotStream": "lerobot.stream"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dltui.datasets' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
