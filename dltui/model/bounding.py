"""Keeping a table of named amounts small, as a job may make up a new name for every sample."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def bounded_name(names: Mapping[Any, Any], name: object, most: int) -> str:
    """The name to count under. Once there are too many, the new ones share one."""
    if name in names or len(names) < most:
        return str(name)
    return "other"
