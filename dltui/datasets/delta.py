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

        yield from pyarrow.parquet.ParquetFile(path).read(columns=["add.path"]).to_pylist()


def outdated(root: str, every: Sequence[str]) -> set[str]:
    """The parquet files in Delta tables that their logs do not count to the newest version."""
    logs: dict[str, list[re.Match[str]]] = {}
    for name in every:
        if "_delta_log/" in name and (found := _LOG_FILE.fullmatch(name)):
            logs.setdefault(found[1] or "", []).append(found)
    left = set()
    for table, entries in logs.items():
        start = max((each[2] for each in entries if each[3] != "json"), default="")
        live = set()
        for name in sorted(each[0] for each in entries if each[2] >= start):
            try:
                for action in _actions(os.path.join(root, name)):
                    if added := action.get("add"):
                        live.add(table + unquote(added["path"]))
                    elif removed := action.get("remove"):
                        live.discard(table + unquote(removed["path"]))
            except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                raise UsageError(f"cannot read the Delta log {name}: {error}; name files with --set files=") from None
        left |= {name for name in every if name.startswith(table) and name.endswith(".parquet")} - live
    return left
