"""CSV files, as people and spreadsheets save them.

- A header of several levels names the columns by its top level, or by all levels where that repeats: `Close AAPL`.
- A title, rows of units, a last row such as Total and rows of empty cells are passed over, with a note.
- Spaces round an unquoted cell, a trailing separator, blank lines and a first line `sep=;` are ignored.
- Where no other number shows the decimal mark, `1,200` is 1200 if commas separate the cells. Otherwise the user is
  asked for `decimal`, and with semicolons also for `1.200`. The other mark, a space or an apostrophe may stand between
  thousands.
- A word among numbers, or a number such as `5 kg` or `(3.5)`, stays text. An empty cell, `NA` or `null` is NaN.
- Dates and codes such as `007` stay text. So do quotation marks that make no valid quoting, or that would join whole
  rows of a file with tabs.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from dltui.datasets.columns import Row, Sample
from dltui.datasets.streams import Turn
from dltui.datasets.tables.cell_types import odd_cell_note
from dltui.datasets.tables.layout import Choices, Layout, find_layout, total_note
from dltui.datasets.tables.options import ReadOptions
from dltui.datasets.tables.text import Record, TextFile
from dltui.model.errors import UsageError
from dltui.model.units import plural
from dltui.probe.measure.spans import notice


@dataclass
class CsvFile(TextFile):
    choices: Choices = field(default_factory=Choices)

    def __post_init__(self) -> None:
        self._has_told_of_cell = self._has_told_of_total = self._has_told_of_empty = False
        self._empty_rows = 0

    @functools.cached_property
    def _layout(self) -> Layout:
        return find_layout(self, self.choices)

    def notes(self) -> list[str]:
        return self._layout.notes

    def passed_over(self) -> list[str]:
        return self._layout.passed_over

    def _is_total(self, text: str) -> bool:
        try:
            return self._layout.is_total(self._layout.splitter.cells(text))
        except ValueError:
            return False

    def _filled_records(self) -> Iterator[Record]:
        splitter, self._empty_rows = self._layout.splitter, 0
        for record in splitter.all_records(itertools.islice(self.lines(), self._layout.first_line - 1, None)):
            if not splitter.is_empty(record[2]):
                yield record
            elif record[2].strip(" \r\n"):  # A blank line is no row.
                self._empty_rows += 1

    def records(self) -> Iterator[Record]:
        """Each waits for the next, since only the last row can be one of totals."""
        records = self._filled_records()
        if (first := next(records, None)) is None:
            return
        held = first
        for record in records:
            yield held
            held = record
        if held is first or not self._is_total(held[2]):
            yield held
        elif held[0] != self._layout.total_line and not self._has_told_of_total:
            self._has_told_of_total = True
            notice(f"{self.path}, {total_note(held[0])}.")

    def empty_rows(self) -> int:
        return self._empty_rows

    def rows(self, turn: Turn) -> Iterator[Row]:
        """A stream knows its empty rows only at its end."""
        yield from super().rows(turn)
        if self._empty_rows and not self._has_told_of_empty:
            self._has_told_of_empty = True
            notice(f"{self.path}: passed over {plural(self._empty_rows, 'row')} with only empty cells.")

    def field(self, line: int, text: str, name: str) -> object:
        """The cell stays text, which spares the parsing of the other cells."""
        return dict(zip(self._layout.names, self._layout.splitter.cells(text), strict=False)).get(name)

    def _tell_of_cell(self, line: int, name: str, cell: str) -> None:
        if line > self._layout.last_line_seen and not self._has_told_of_cell:
            self._has_told_of_cell = True
            notice(f"{self.path}, {odd_cell_note(line, name, cell)}.")

    def fields(self, line: int, text: str) -> Sample:
        layout = self._layout
        cells = layout.splitter.cells(text)
        width = len(layout.names)
        if len(cells) < width or any(cells[width:]):
            raise ValueError(
                f"it has {len(cells):,} cells, and the table {width:,} columns; "
                "put quotation marks round a cell that holds the separator, or remove a line that is no row"
            )
        fields: Sample = {}
        for name, parser, cell in zip(layout.names, layout.parsers, cells, strict=False):
            try:
                fields[name] = parser(cell) if parser else cell
            except ValueError:
                fields[name] = cell
                self._tell_of_cell(line, name, cell)
        return fields


def open_csv(path: str, options: ReadOptions) -> list[CsvFile]:
    knobs = options.knobs
    header = knobs["header"].lower()
    if header not in ("auto", "none") and not (header.isdecimal() and int(header) > 0):
        raise UsageError(f"header must be the number of a line, such as 1, or none or auto, not '{header}'")
    return [CsvFile(path, options.encoding, Choices(knobs["separator"], header, knobs["decimal"]))]
