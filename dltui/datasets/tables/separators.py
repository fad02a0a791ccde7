"""Which separator makes a table of a CSV file's first lines."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dltui.datasets.tables.header import Cells
from dltui.datasets.tables.splitting import SEPARATORS, Splitter
from dltui.datasets.tables.text import Record, first_records

_ROWS_LOOKED_AT = 200
_CHARACTERS_LOOKED_AT = 1 << 20
_LEAST_ROWS = 4  # So many are looked at, however long they are.
_MOSTLY = 0.9


def _first(records: Iterator[Record]) -> list[Record]:
    return first_records(records, _ROWS_LOOKED_AT, _CHARACTERS_LOOKED_AT, _LEAST_ROWS)


def first_rows(records: Iterator[Record], splitter: Splitter) -> list[Cells]:
    rows, expected = list[Cells](), 0
    for line, _, text in _first(records):
        with contextlib.suppress(ValueError):  # It is named when it is read as a row.
            rows.append(Cells(line, splitter.cells(text), follows_gap=bool(rows) and line > expected))
        expected = line + max(1, text.count("\n"))
    return rows


def usual_width(rows: Sequence[Cells]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda each: (counts[each], each))
    return width, counts[width] / len(rows)


class _Fit(NamedTuple):
    """How well a separator cuts the rows. An earlier field outweighs a later one."""

    share_alike: float = 0
    beats_comma: bool = False
    """Commas lose a tie, as they also stand in sentences and numbers."""
    width: int = 1


def _fit_of(separator: str, rows: Sequence[Cells]) -> _Fit | None:
    """None if it makes no table of these rows."""
    width, share = usual_width(rows)
    first_width = len(rows[0].cells)
    if width == 1:
        # If only the header is cut, that still counts for more than having no separator.
        if first_width > 1 and separator != ",":
            return _Fit(width=2)
        return None
    is_like_first = first_width > 1 and abs(first_width - width) <= 1
    # A title may stand above the table, and totals in its last row.
    _, later_share = usual_width(rows[len(rows) // 2 : -1] or rows)
    if is_like_first or (share >= 0.5 and later_share >= _MOSTLY):
        return _Fit(round(share, 1), separator != ",", width)
    return None


def find_separator(lines: Callable[[], Iterator[Record]]) -> str:
    """The one that cuts most rows alike."""
    fits = {SEPARATORS["none"]: _Fit()}
    start = _first(lines())
    for separator in SEPARATORS.values():
        if not any(separator in text for _, _, text in start):
            continue
        splitter = Splitter(separator)
        rows = first_rows(splitter.records(lines()), splitter)
        if rows and (fit := _fit_of(separator, rows)):
            fits[separator] = fit
    return max(fits, key=lambda separator: fits[separator])
