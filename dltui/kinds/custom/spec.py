"""The user's own code: `FILE.py:NAME` or `MODULE:NAME`."""

from __future__ import annotations

import os

from dltui.workloads import Kind


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def claims(source: str) -> bool:
    where, _, name = source.rpartition(":")
    found = os.path.isfile(where) if where.endswith(".py") else _is_dotted_name(where)
    return found and _is_dotted_name(name) and not os.path.isdir(source)


KIND = Kind(name="custom", body="dltui.kinds.custom.body", claims=claims, declares_later=True)
