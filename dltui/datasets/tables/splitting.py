"""From the lines of a CSV file to its records and their cells, by Python's csv module."""

from __future__ import annotations

import csv
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dltui.datasets.tables.text import LONGEST_ROW, Record

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "none": "\x1f"}
csv.field_size_limit(LONGEST_ROW)


@functools.cache
def _dialect(separator: str, has_quoting: bool) -> Any:
    """Made once, as that costs more than splitting a row."""
    return csv.reader(
        (),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
    ).dialect


@dataclass(frozen=True)
class Splitter:
    separator: str
    width: int = 0
    """The cells in a row, once that is known."""

    def _reader(self, lines: Iterable[str], has_quoting: bool = True) -> Iterator[list[str]]:
        return csv.reader(lines, _dialect(self.separator, has_quoting))

    def cells(self, text: str) -> list[str]:
        """Spaces round a cell are padding, unless it is quoted. Marks that make no valid quoting are text."""
        try:
            cells = next(self._reader((text,)))
        except csv.Error:
            try:
                cells = next(self._reader((text,), has_quoting=False))
            except csv.Error as error:
                raise ValueError(f"{error}; mend it or remove it") from None
        if " " not in text:
            return cells
        if '"' not in text:
            return [cell.rstrip(" ") for cell in cells]
        ends_quoted = ' "' + self.separator in text or text.rstrip("\r\n").endswith(' "')
        if ends_quoted:
            return cells
        return [cell.rstrip(" ") for cell in cells]

    def _are_one_row(self, parts: list[Record], cells: list[str]) -> bool:
        """Files with tabs often have no quoting. A mark that opens one sentence may then be closed rows later."""
        if self.separator != "\t":
            return True
        tabs = {text.count("\t") for _, _, text in parts if text.strip()}
        return len(cells) == 1 or tabs != {(self.width or len(cells)) - 1}

    def _from_quoted(self, first: Record, lines: Iterator[Record]) -> list[Record]:
        """The record that starts with this line. If a mark in it was a stray one, each line that was read is one."""
        parts = [first]

        def feed() -> Iterator[str]:
            yield first[2]
            room = LONGEST_ROW - len(first[2])
            for part in lines:
                parts.append(part)
                if (room := room - len(part[2])) < 0:
                    return
                yield part[2]

        try:
            cells = next(self._reader(feed()))
        except csv.Error:
            return parts
        if len(parts) > 1 and self._are_one_row(parts, cells):
            return [(first[0], first[1], "".join(text for _, _, text in parts))]
        return parts

    def _may_go_on(self, text: str) -> bool:
        """Whether a quoted cell may be open at the end of this line. Most lines have no such cell, or a closed one."""
        before, mark, after = text.partition('"')
        if not mark:
            return False
        opens_cell = not before or before[-1] == self.separator
        return not (opens_cell and after.count('"') == 1)

    def is_empty(self, text: str) -> bool:
        return not text.strip(' \t\r\n"' + self.separator)

    def all_records(self, lines: Iterator[Record]) -> Iterator[Record]:
        """A quoted cell may hold line breaks."""
        for line in lines:
            if self._may_go_on(line[2]):
                yield from self._from_quoted(line, lines)
            else:
                yield line

    def records(self, lines: Iterator[Record]) -> Iterator[Record]:
        """The records without blank lines and rows of empty cells."""
        return (record for record in self.all_records(lines) if not self.is_empty(record[2]))
