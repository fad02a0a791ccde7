"""Hive partitions: folders such as `year=2024`, which give a column to each row of the files in them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from dltui.datasets.columns import Row, Sample
from dltui.datasets.streams import Turn

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")


def _keys_of(name: str) -> Sample:
    pairs = (folder.partition("=") for folder in os.path.dirname(name).split(os.sep))
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, sign, value in pairs if key and sign}


def partition_columns(root: str, names: Sequence[str]) -> dict[str, Sample]:
    """By each file's path. A column holds numbers if all of its values are whole ones."""
    found = {os.path.join(root, name): keys for name in names if (keys := _keys_of(name))}
    texts = {key for keys in found.values() for key, value in keys.items() if value and not _WHOLE.fullmatch(value)}
    for keys in found.values():
        keys.update({key: int(value) for key, value in keys.items() if value and key not in texts})
    return found


def _with_columns(row: Row, columns: Mapping[str, Sample]) -> Row:
    """A column that the file holds itself is kept."""
    for name, value in columns.get(row.file, {}).items():
        row.fields.setdefault(name, value)
    return row


@dataclass(frozen=True)
class Partitioned:
    """A piece, or an indexed table, whose rows have their partition's columns too."""

    source: Any
    columns: Mapping[str, Sample]

    def rows(self, turn: Turn) -> Iterator[Row]:
        return (_with_columns(row, self.columns) for row in self.source.rows(turn))

    def __len__(self) -> int:
        return len(self.source)

    def take(self, indices: Sequence[int]) -> list[Row | None]:
        return [row and _with_columns(row, self.columns) for row in self.source.take(indices)]
