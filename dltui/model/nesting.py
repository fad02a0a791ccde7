"""How deeply parsed JSON is nested, found without recursion."""

from __future__ import annotations


def values_at_depth(value: object, depth: int) -> list[object]:
    """Those that lie inside exactly `depth` lists and objects."""
    level = [value]
    for _ in range(depth):
        inner: list[object] = []
        for each in level:
            if isinstance(each, dict):
                inner += each.values()
            elif isinstance(each, list):
                inner += each
        level = inner
    return level
