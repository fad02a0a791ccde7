"""A CSV file's layout, from its first lines and the user's knobs, with notes on the lines that are no rows."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dltui.datasets.tables import numbers
from dltui.datasets.tables.cell_types import CellTypes, Parser
from dltui.datasets.tables.header import Cells, Start, find_start, joined_header
from dltui.datasets.tables.separators import find_separator, first_rows, usual_width
from dltui.datasets.tables.splitting import SEPARATORS, Splitter
from dltui.datasets.tables.text import Record, TextFile

MOST_COLUMNS = 1_000_000
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|合計|合计|총계|합계):?")


@dataclass(frozen=True)
class Choices:
    """The user's knobs. Each is `auto` unless it was set."""

    separator: str = "auto"
    header: str = "auto"
    decimal: str = "auto"


@dataclass
class Layout:
    splitter: Splitter
    first_line: int = 1
    """The first below the header."""
    names: list[str] = field(default_factory=list)
    parsers: list[Parser | None] = field(default_factory=list)
    """None for a column of text."""
    notes: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    last_line_seen: int = 0
    total_line: int | None = None
    """The row of totals, if the file is short enough for that to be known."""

    def is_total(self, cells: Sequence[str]) -> bool:
        """Whether a last row holds only a word such as Total, and numbers."""
        words = [cell for cell in cells if cell and not numbers.resembles_number(cell)]
        has_numbers = any(self.parsers) and any(map(numbers.resembles_number, cells))
        return has_numbers and len(words) == 1 and _TOTAL.fullmatch(words[0]) is not None


def total_note(line: int) -> str:
    return f"line {line:,} is passed over as a row of totals; if it is data, move it up"


def _unique_names(cells: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell.strip()
        if not name or name in names:
            name = f"column{number}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _reach(row: Cells) -> int:
    """The number of cells, without the empty ones that a trailing separator makes."""
    return next((at for at in range(len(row.cells), 0, -1) if row.cells[at - 1]), 0)


def _line_after(row: Cells) -> int:
    """A quoted cell may hold line breaks."""
    return row.line + 1 + "".join(row.cells).count("\n")


class _Survey:
    def __init__(self, file: TextFile, choices: Choices) -> None:
        self._file = file
        self._choices = choices
        self._notes: list[str] = []
        self._passed_over: list[str] = []
        self._top = int(choices.header) if choices.header.isdecimal() else 1

    def _lines(self) -> Iterator[Record]:
        return itertools.islice(self._file.lines(), self._top - 1, None)

    def _separator(self) -> str:
        """Excel takes it from a first line such as `sep=;`, which is then no part of the table."""
        chosen = SEPARATORS.get(self._choices.separator)
        line, _, text = next(self._lines(), (0, 0, ""))
        if told := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', text):
            self._top = line + 1
            return chosen or told[1]
        return chosen or find_separator(self._lines)

    def _start(self, rows: Sequence[Cells], width: int) -> Start:
        if self._choices.header == "none":
            return Start(None, 0)
        if self._choices.header != "auto":
            return Start(0, 1)
        start = find_start(rows, width)
        first = start.data if start.header is None else start.header
        if first:
            self._passed_over.append(f"the title above line {rows[first].line:,}")
            self._notes.append(
                f"line {rows[0].line:,} is passed over as a title, and the table starts at line {rows[first].line:,}; "
                "header=LINE says which line has the columns' names"
            )
        if start.header is None:
            line = rows[first].line
            self._notes.append(f"line {line:,} is read as data, with no header; if it is one, set header={line}")
        elif start.data > start.header + 2:
            lines = f"lines {rows[start.header + 1].line:,} to {rows[start.data - 1].line:,}"
            self._passed_over.append(f"the further header in {lines}")
            self._notes.append(
                f"{lines} are read as more of the header; if they are data, set header={rows[start.header].line}"
            )
        elif start.data > start.header + 1:
            self._passed_over.append(f"the units in line {rows[start.header + 1].line:,}")
            self._notes.append(
                f"line {rows[start.header + 1].line:,} is passed over as a row of units; "
                f"if it is data, set header={rows[start.header].line}"
            )
        elif rows[start.header].cells[:2] == ["0", "1"]:
            line = rows[start.header].line
            self._notes.append(f"line {line:,} is read as the columns' numbers; if it is data, set header=none")
        return start

    def _names(self, header: Cells | None, body: Sequence[Cells]) -> list[str]:
        reach = 0
        if body:
            usual, _ = usual_width(body)
            reach = max(_reach(row) for row in body if len(row.cells) == usual)
        if header is None:
            return _unique_names([""] * reach)
        if reach > len(header.cells) and 2 * sum(_reach(row) > len(header.cells) for row in body) > len(body):
            raise self._file.refusal(
                header.line,
                f"the rows below have {reach:,} cells, and this header has {len(header.cells):,}; name each column, "
                "or set header=LINE if another line has the names, or separator=none if there is only one column",
            )
        return _unique_names(header.cells[: max(_reach(header), reach)])

    def layout(self) -> Layout:
        splitter = Splitter(separator := self._separator())
        records = splitter.records(self._lines())
        if not (rows := first_rows(records, splitter)):
            return Layout(splitter, self._top)
        width, _ = usual_width(rows)
        if width > MOST_COLUMNS:
            raise self._file.refusal(
                rows[0].line, f"{width:,} columns are more than the limit of {MOST_COLUMNS:,}; save them as a .npy file"
            )
        start = self._start(rows, width)
        body = rows[start.data :]
        names = self._names(joined_header(rows, start), body)
        whole = [row for row in body if _reach(row) <= len(names) <= len(row.cells)]
        if len(whole) > 1 and any(_TOTAL.fullmatch(cell) for cell in whole[-1].cells):
            whole.pop()  # Its label says nothing of its column's type.
        types = CellTypes(self._file, separator, self._choices.decimal)
        layout = Layout(
            Splitter(separator, len(names)),
            first_line=_line_after(rows[start.data - 1]) if start.data else self._top,
            names=names,
            parsers=types.parsers(names, whole),
            notes=self._notes + types.notes,
            passed_over=self._passed_over,
            last_line_seen=rows[-1].line,
        )
        if len(body) > 1 and layout.is_total(body[-1].cells) and next(records, None) is None:
            layout.total_line = body[-1].line
            layout.passed_over.append(f"the totals in line {layout.total_line:,}")
            layout.notes.append(total_note(layout.total_line))
        return layout


def find_layout(file: TextFile, choices: Choices) -> Layout:
    return _Survey(file, choices).layout()
