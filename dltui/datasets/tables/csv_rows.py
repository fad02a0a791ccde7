"""CSV files, as people and spreadsheets save them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from dltui.datasets.columns import Sample
from dltui.datasets.tables.layout import Choices, Layout, find_layout, odd_cell_note, total_note
from dltui.datasets.tables.text import Record, TextFile
from dltui.probe.measure.spans import notice


@dataclass
class CsvFile(TextFile):
    choices: Choices = field(default_factory=Choices)

    def __post_init__(self) -> None:
        self._has_told_of_cell = self._has_told_of_total = False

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

    def records(self) -> Iterator[Record]:
        """Each waits for the next, since only the last row can be one of totals."""
        layout = self._layout
        records = layout.splitter.records(itertools.islice(self.lines(), layout.first_line - 1, None))
        if (held := next(records, None)) is None:
            return
        for record in records:
            yield held
            held = record
        if held[0] == layout.first_line or not self._is_total(held[2]):
            yield held
        elif held[0] != layout.total_line and not self._has_told_of_total:
            self._has_told_of_total = True
            notice(f"{self.path}, {total_note(held[0])}.")

    def _tell_of_cell(self, line: int, name: str, cell: str) -> None:
        if line > self._layout.last_line_seen and not self._has_told_of_cell:
            self._has_told_of_cell = True
            notice(f"{self.path}, {odd_cell_note(line, name, cell)}.")

    def fields(self, line: int, text: str) -> Sample:
        layout = self._layout
        cells, width = layout.splitter.cells(text), len(layout.names)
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
