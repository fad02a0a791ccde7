"""A table's split, where a column gives that of each row."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.choosing import Chosen
from dltui.datasets.columns import Row
from dltui.datasets.file_words import counted
from dltui.datasets.folders import first_few
from dltui.datasets.splits import (
    MOST_LABELS,
    TRAINING,
    holds_splits,
    is_named_for_splits,
    split_in_words,
    split_named,
    split_of_cell,
    split_to_read,
)
from dltui.datasets.streams import Turn
from dltui.kinds.files import kept
from dltui.kinds.records import Piece, Rows
from dltui.workloads import Context

ROWS_BEFORE_A_STREAM = 50_000
"""A stream must start soon, so only these are searched for splits."""
_FIRST_CODE = ord("A")


def _label(value: object) -> str:
    if value is None:
        return ""
    return str(value).strip()


@dataclass(frozen=True)
class SplitColumn:
    name: str
    labels: list[str]
    codes: Any
    """For each row that was looked at, the place of its label."""
    split: str

    def has(self, label: str) -> bool:
        return split_of_cell(self.name, label) == self.split

    def numbers(self) -> Any:
        """Of the split's rows."""
        return np.flatnonzero(np.array([self.has(label) for label in self.labels])[self.codes])


@dataclass(frozen=True)
class SplitRows:
    rows: Rows
    numbers: Any

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, indices: Sequence[int]) -> list[Row | None]:
        return self.rows.take(self.numbers[list(indices)].tolist())


@dataclass(frozen=True)
class SplitPiece:
    piece: Piece
    column: SplitColumn

    def rows(self, turn: Turn) -> Iterator[Row]:
        return (row for row in self.piece.rows(turn) if self.column.has(_label(row.fields.get(self.column.name))))


def _candidates(first: Sequence[Row]) -> list[str]:
    """Those that are named for splits, and then those whose first cells all name one."""
    names = list(dict.fromkeys(name for row in first for name in row.fields))
    found = [name for name in names if is_named_for_splits(name)]
    for name in names:
        cells = [cell for row in first if isinstance(cell := row.fields.get(name), str) and cell]
        if cells and name not in found and all(map(split_named, cells)):
            found.append(name)
    return found


def _coded(values: Iterable[object]) -> tuple[list[str], str]:
    """The different labels, and a letter for each value. Both are empty if there are too many labels for splits."""
    labels: dict[str, int] = {}
    codes = bytearray()
    for value in values:
        codes.append(_FIRST_CODE + labels.setdefault(_label(value), len(labels)))
        if len(labels) > MOST_LABELS:
            return [], ""
    return list(labels), codes.decode()


def _describe(column: SplitColumn, is_whole: bool, context: Context) -> None:
    others = [label or "empty" for label in column.labels if not column.has(label)]
    context.describe(read=[f"{split_in_words(column.split)} by the column {column.name}"])
    if not is_whole:
        context.describe(passed_over=[f"the rows with another {column.name}"])
    elif others:
        rows = counted(len(column.codes) - len(column.numbers()), "row")
        context.describe(passed_over=[f"{rows} whose {column.name} is {first_few(others)}"])


def split_column(
    chosen: Chosen, first: Sequence[Row], values_of: Callable[[str], Iterable[object]], context: Context
) -> SplitColumn | None:
    """`values_of` gives a column's cells in all rows. A training file may be split further, and no other is."""
    wanted = context.knobs["split"]
    if wanted == "all" or chosen.split not in ("", TRAINING):
        return None
    most = None
    if context.knobs["mode"] == "streaming":
        most = ROWS_BEFORE_A_STREAM
    reading = [context.knobs[knob] for knob in ("backend", "text_encoding", "separator", "header")]

    def coded(name: str) -> tuple[list[str], str]:
        context.progress(f"Looking for splits in the column {name}; split=all spares that")
        return kept(
            context, chosen.paths, (name, most, reading), lambda: _coded(itertools.islice(values_of(name), most))
        )

    for name in _candidates(first):
        labels, letters = coded(name)
        if not holds_splits(name, labels):
            continue
        splits = {split_of_cell(name, label) for label in labels}
        is_whole = len(letters) != most
        if not is_whole:  # Any split may come further down.
            splits.add(TRAINING if wanted == "auto" else split_named(wanted))
        codes = np.frombuffer(letters.encode(), np.uint8) - _FIRST_CODE
        column = SplitColumn(name, labels, codes, split_to_read(splits, wanted))
        _describe(column, is_whole, context)
        return column
    split_to_read([chosen.split], wanted)  # It refuses a split that the table does not have.
    return None
