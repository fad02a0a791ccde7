"""The files of a Delta Lake table's newest version. Its folder also keeps those of earlier ones."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from dltui.model.errors import UsageError

_LOG_FILE = re.compile(r"(.*/)?_delta_log/(\d{20})\.(json|checkpoint.*\.parquet)")


def _actions(path: str) -> Iterator[Any]:
    if path.endswith(".json"):
        with open(path, "rb") as file:
            yield from (json.loads(line) for line in file if line.strip())
    else:
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(path)
        yield from file.read(columns=["add.path", "add.deletionVector"]).to_pylist()


def _live_files(root: str, entries: Sequence[re.Match[str]]) -> dict[str, int]:
    """For each, how many of its rows are marked as deleted."""
    start = max((each[2] for each in entries if each[3] != "json"), default="")
    live: dict[str, int] = {}
    for name in sorted(each[0] for each in entries if each[2] >= start):
        try:
            actions = list(_actions(os.path.join(root, name)))
            # A file that gets a deletion vector is removed and added in one commit, in either order.
            for removed in filter(None, (action.get("remove") for action in actions)):
                live.pop(unquote(removed["path"]), None)
            for added in filter(None, (action.get("add") for action in actions)):
                live[unquote(added["path"])] = int((added.get("deletionVector") or {}).get("cardinality", 0))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"cannot read the Delta log {name}: {error}; name files with --set files=") from None
    return live


def newest_version(root: str, every: Sequence[str]) -> tuple[list[str], int]:
    """The names without the outdated files of Delta tables, and how many rows of the rest are marked as deleted."""
    logs: dict[str, list[re.Match[str]]] = {}
    for name in every:
        if "_delta_log/" in name and (found := _LOG_FILE.fullmatch(name)):
            logs.setdefault(found[1] or "", []).append(found)
    outdated, deleted = set[str](), 0
    for table, entries in logs.items():
        live = _live_files(root, entries)
        own = (name for name in every if name.startswith(table) and name.endswith(".parquet"))
        outdated.update(name for name in own if name.removeprefix(table) not in live)
        deleted += sum(live.values())
    return [name for name in every if name not in outdated], deleted
