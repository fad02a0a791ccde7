"""What the first lines of a CSV file show: its separator, its columns, and how their cells are read."""

from __future__ import annotations

import contextlib
import itertools
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dltui.datasets.folders import first_few
from dltui.datasets.tables import numbers
from dltui.datasets.tables.header import Cells, Start, find_start
from dltui.datasets.tables.splitting import SEPARATORS, Splitter
from dltui.datasets.tables.text import Record, TextFile, first_records

MOST_COLUMNS = 1_000_000
_ROWS_LOOKED_AT, _CHARACTERS_LOOKED_AT = 200, 1 << 20
_LEAST_ROWS = 4  # So many are looked at, however long they are.
_MOSTLY = 0.9
_NOTATIONS = {"point": numbers.POINT, "comma": numbers.COMMA}
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|合計|合计|총계|합계):?")
Parser = Callable[[str], Any]
Column = list[tuple[int, str]]
"""The cells that are not missing, each after the number of its line."""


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
    """The first that holds data."""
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


def odd_cell_note(line: int, name: str, cell: str) -> str:
    return (
        f"line {line:,}: {name} holds {reprlib.repr(cell)} among numbers, so a batch with such a cell "
        "has no tensor for it; write a plain number, or leave the cell empty"
    )


def _first(records: Iterator[Record]) -> list[Record]:
    return first_records(records, _ROWS_LOOKED_AT, _CHARACTERS_LOOKED_AT, _LEAST_ROWS)


def _rows_of(records: Sequence[Record], splitter: Splitter) -> list[Cells]:
    rows, expected = list[Cells](), 0
    for line, _, text in records:
        with contextlib.suppress(ValueError):  # It is named when it is read as a row.
            rows.append(Cells(line, splitter.cells(text), follows_gap=bool(rows) and line > expected))
        expected = line + max(1, text.count("\n"))
    return rows


def _usual_width(rows: Sequence[Cells]) -> tuple[int, float]:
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
    width, share = _usual_width(rows)
    first_width = len(rows[0].cells)
    if width == 1:
        # If only the header is cut, that still counts for more than having no separator.
        return _Fit(width=2) if first_width > 1 and separator != "," else None
    is_like_first = first_width > 1 and abs(first_width - width) <= 1
    # A title may stand above the table, and totals in its last row.
    _, later_share = _usual_width(rows[len(rows) // 2 : -1] or rows)
    if is_like_first or (share >= 0.5 and later_share >= _MOSTLY):
        return _Fit(round(share, 1), separator != ",", width)
    return None


def _find_separator(lines: Callable[[], Iterator[Record]]) -> str:
    """The one that cuts most rows alike."""
    fits = {SEPARATORS["none"]: _Fit()}
    start = _first(lines())
    for separator in SEPARATORS.values():
        if not any(separator in text for _, _, text in start):
            continue
        splitter = Splitter(separator)
        rows = _rows_of(_first(splitter.records(lines())), splitter)
        if rows and (fit := _fit_of(separator, rows)):
            fits[separator] = fit
    return max(fits, key=lambda separator: fits[separator])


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


def _mostly(fits: Callable[[str], bool], cells: Column) -> bool:
    """In a short column, one cell may differ."""
    count = sum(fits(cell) for _, cell in cells)
    return count > 0 and (count >= _MOSTLY * len(cells) or count >= max(len(cells) - 1, 2))


class _Survey:
    def __init__(self, file: TextFile, choices: Choices) -> None:
        self._file, self._choices = file, choices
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
        return chosen or _find_separator(self._lines)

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
            usual, _ = _usual_width(body)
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

    def _notation(self, columns: dict[str, Column], separator: str) -> numbers.Notation:
        """For the columns whose own cells do not prove one."""
        if self._choices.decimal in _NOTATIONS:
            return _NOTATIONS[self._choices.decimal]
        proven = {numbers.proven_notation([cell for _, cell in cells]) for cells in columns.values()} - {None}
        if len(proven) == 1:
            return proven.pop() or numbers.POINT
        for name, cells in columns.items():
            # Files with semicolons come from places that write decimal commas, so a point is as unclear there.
            marks = ",." if separator == ";" else ","
            unclear = [(line, cell) for line, cell in cells if any(mark in cell for mark in marks)]
            if not unclear or numbers.proven_notation([cell for _, cell in cells]):
                continue
            line, cell = unclear[0]
            if separator != ",":
                raise self._file.refusal(
                    line,
                    f"{cell} in {name} may have a decimal mark or a thousands mark; set decimal=point or decimal=comma",
                )
            self._notes.append(
                f"line {line:,}: {cell} in {name} is read as {numbers.POINT.parse(cell)}; "
                "if that is wrong, set decimal=comma"
            )
            return numbers.POINT
        return numbers.POINT if separator == "," else numbers.PLAIN

    def _number_parsers(self, columns: dict[str, Column], separator: str) -> dict[str, Parser]:
        numeric = {name: [each for each in cells if numbers.is_number(each[1])] for name, cells in columns.items()}
        usual, is_chosen = self._notation(numeric, separator), self._choices.decimal != "auto"
        parsers: dict[str, Parser] = {}
        odd, with_commas = [], []
        for name, cells in columns.items():
            notation = usual if is_chosen else numbers.proven_notation([cell for _, cell in cells]) or usual
            parsers[name] = notation.parse
            odd += [(line, name, cell) for line, cell in cells if not notation.fits(cell)]
            if notation is numbers.COMMA:
                with_commas += [(line, name, cell) for line, cell in numeric[name] if "," in cell]
        if odd:
            self._notes.append(odd_cell_note(*min(odd)))
        if with_commas and separator != ";" and not is_chosen:
            line, name, cell = min(with_commas)
            self._notes.append(
                f"line {line:,}: the comma of {cell} in {name} is read as a decimal one; "
                "if that is wrong, set decimal=point"
            )
        return parsers

    def _parsers(self, names: Sequence[str], body: Sequence[Cells], separator: str) -> list[Parser | None]:
        parsers: dict[str, Parser | None] = dict.fromkeys(names)
        numeric, not_plain = {}, {}
        for column, name in enumerate(names):
            cells = [(row.line, cell) for row in body if not numbers.is_missing(cell := row.at(column))]
            if any(len(cell) > 1 and cell[0] == "0" and cell.isdecimal() for _, cell in cells):
                continue  # Codes such as 007 stay text.
            if _mostly(numbers.is_number, cells):
                numeric[name] = cells
            elif _mostly(numbers.is_list, cells):
                parsers[name] = numbers.list_of_numbers
            elif 2 * sum(numbers.resembles_number(cell) for _, cell in cells) > len(cells):
                not_plain[name] = next(each for each in cells if not numbers.is_number(each[1]))
        parsers.update(self._number_parsers(numeric, separator))
        if not_plain:
            line, cell = next(iter(not_plain.values()))
            self._notes.append(
                f"line {line:,}: {reprlib.repr(cell)} is no plain number, so the cells of "
                f"{first_few(list(not_plain))} stay text; plain numbers become tensors"
            )
        return list(parsers.values())

    def layout(self) -> Layout:
        splitter = Splitter(separator := self._separator())
        records = splitter.records(self._lines())
        if not (rows := _rows_of(_first(records), splitter)):
            return Layout(splitter, self._top)
        width, _ = _usual_width(rows)
        if width > MOST_COLUMNS:
            raise self._file.refusal(
                rows[0].line, f"{width:,} columns are more than the limit of {MOST_COLUMNS:,}; save them as a .npy file"
            )
        start = self._start(rows, width)
        body = rows[start.data :]
        names = self._names(None if start.header is None else rows[start.header], body)
        whole = [row for row in body if _reach(row) <= len(names) <= len(row.cells)]
        if len(whole) > 1 and any(_TOTAL.fullmatch(cell) for cell in whole[-1].cells):
            whole.pop()  # Its label says nothing of its column's type.
        parsers = self._parsers(names, whole, separator)
        first_line = body[0].line if body else _line_after(rows[-1])
        layout = Layout(
            Splitter(separator, len(names)), first_line, names, parsers, self._notes, self._passed_over, rows[-1].line
        )
        if len(body) > 1 and layout.is_total(body[-1].cells) and next(records, None) is None:
            layout.total_line = body[-1].line
            layout.passed_over.append(f"the totals in line {layout.total_line:,}")
            layout.notes.append(total_note(layout.total_line))
        return layout


def find_layout(file: TextFile, choices: Choices) -> Layout:
    return _Survey(file, choices).layout()
