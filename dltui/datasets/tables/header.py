"""Where a CSV file's table starts: below any title, at its header, and below any further rows of the header."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from dltui.datasets.tables.numbers import is_missing, is_number, resembles_number

_ROWS_ABOVE_DATA = 30
_ROWS_JUDGED = 20
_LEAST_WORDS = 5
_LONGEST_NAME = 40
_YEARS = range(1800, 2101)
_FILE_ENDING = re.compile(r"\w\.([a-z][a-z0-9]{1,3})\Z", re.IGNORECASE)


class Cells(NamedTuple):
    """One row."""

    line: int
    cells: list[str]
    follows_gap: bool = False

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def at(self, column: int) -> str:
        if column < len(self.cells):
            return self.cells[column]
        return ""


class Start(NamedTuple):
    """Places in the list of rows."""

    header: int | None
    data: int


def _numeric_columns(rows: Sequence[Cells], width: int) -> list[int]:
    """Judged by the later rows, which are surely data."""
    later = rows[len(rows) // 2 :][-_ROWS_JUDGED:]
    found = []
    for column in range(width):
        cells = [cell for row in later if not is_missing(cell := row.at(column))]
        if 2 * sum(map(resembles_number, cells)) > len(cells):
            found.append(column)
    return found


def _holds_data(row: Cells, numeric: Sequence[int], usually_filled: int) -> bool:
    """Whether it has numbers where the later rows do, and is not far emptier than they are."""
    cells = [cell for column in numeric if not is_missing(cell := row.at(column))]
    return bool(cells) and all(map(resembles_number, cells)) and 2 * row.filled > usually_filled


def _only_resembles_data(row: Cells, last: Cells, numeric: Sequence[int]) -> bool:
    """Whether names such as `7203.T` stand above several columns of plain numbers."""
    plain = [column for column in numeric if is_number(last.at(column))]
    return len(plain) > 1 and not any(is_number(row.at(column)) for column in numeric)


def _has_numbers_for_names(row: Cells, below: Sequence[Cells], numeric: Sequence[int]) -> bool:
    """pandas calls columns 0, 1, 2, and statistics often have a column for each year."""
    names = [row.at(column) for column in numeric]
    counted = [cell for cell in row.cells if cell]
    if len(counted) > 1 and counted == [str(number) for number in range(len(counted))]:
        is_first_of_a_count = [each.at(0) for each in (row, *below[:2])] == ["0", "1", "2"]
        return not is_first_of_a_count

    def is_year(cell: str) -> bool:
        return len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS

    are_years = len(names) > 1 and all(map(is_year, names)) and len(set(names)) == len(names)
    return are_years and not all(is_year(each.at(numeric[0])) for each in below)


def _names_columns(row: Cells, data: Cells) -> bool:
    """Whether it has a name of its own above each filled cell of a row of data. The first column may be an index."""
    names = [row.at(column) for column, cell in enumerate(data.cells) if cell and column]
    return bool(names) and all(names) and len(set(names)) == len(names)


def _form(cell: str) -> str:
    """What the cells of a column may share, but not with its name: a file's ending, or the place of digits."""
    if len(cell) > 10 * _LONGEST_NAME:
        return ""
    if ending := _FILE_ENDING.search(cell):
        return ending[1].lower()
    if not re.search(r"\d", cell):
        return ""
    return re.sub(r"\d+", "9", cell)


def _reads_like_the_rest(row: Cells, below: Sequence[Cells]) -> bool:
    """For a table that has no numbers to tell its header by."""
    others = [each for each in below if each.cells != row.cells]
    for column, cell in enumerate(row.cells):
        cells = [each.at(column) for each in others]
        is_prose = cell.count(" ") >= _LEAST_WORDS and len(cell) > _LONGEST_NAME
        is_alike = bool(cells) and _form(cell) != "" and set(map(_form, cells)) == {_form(cell)}
        if is_prose or is_alike or (cell and cell in cells):
            return True
    return False


def _start_without_numbers(rows: Sequence[Cells], width: int) -> Start:
    """A title is one cell in a wider table, or stands above a gap."""
    top = rows[:_ROWS_ABOVE_DATA]
    first = 0
    for at, (row, following) in enumerate(itertools.pairwise(top)):
        if row.filled >= width:
            break
        is_plainly_title = row.filled == 1 and (len(row.cells) > 2 or row.cells[0].startswith("#"))
        if following.follows_gap or (is_plainly_title and at == first):
            first = at + 1
    if _reads_like_the_rest(rows[first], rows[first + 1 :]):
        return Start(None, first)
    return Start(first, first + 1)


def _is_of_units(row: Cells, below: Sequence[Cells], numeric: Sequence[int]) -> bool:
    """Units stand above numbers and nowhere else. One word in a row that is otherwise full is only an odd cell."""
    words = [cell for column in numeric if not is_missing(cell := row.at(column))]
    if not words or any(map(is_number, words)) or _reads_like_the_rest(row, below):
        return False
    return len(words) > 1 or row.filled == 1


def _names_index(row: Cells, below: Sequence[Cells]) -> bool:
    """Below a header of several levels, pandas gives the name of the index a row of its own."""
    return row.filled == 1 and bool(row.at(0)) and not _reads_like_the_rest(row, below)


def _continue_header(between: Sequence[Cells], below: Sequence[Cells], numeric: Sequence[int]) -> bool:
    """Whether the rows between a header and the first numbers are units or further levels of names."""
    if len(between) > 1 and _names_index(between[-1], below):
        between = between[:-1]
    return all(_is_of_units(row, below, numeric) for row in between)


def _repeats_names(row: Cells) -> bool:
    return len(set(row.cells) - {""}) < row.filled


def joined_header(rows: Sequence[Cells], start: Start) -> Cells | None:
    """The header as one row. If its top level repeats names, those below are added, as in `Close AAPL`."""
    if start.header is None:
        return None
    top, *levels = rows[start.header : start.data]
    index = ""
    if len(levels) > 1 and _names_index(levels[-1], ()):
        index = levels.pop().at(0)
    names = list(top.cells)
    if _repeats_names(top):
        names = [" ".join(filter(None, (row.at(column) for row in (top, *levels)))) for column in range(len(names))]
    if index:
        names[0] = index
    return Cells(top.line, names)


def find_start(rows: Sequence[Cells], width: int) -> Start:
    """Finds the first row that has numbers where the later rows do, and then the likeliest header above it."""
    numeric = _numeric_columns(rows, width)
    usually_filled = sorted(row.filled for row in rows)[len(rows) // 2]
    top = rows[:_ROWS_ABOVE_DATA]
    with_numbers = (at for at, row in enumerate(top) if _holds_data(row, numeric, usually_filled))
    data = next((at for at in with_numbers if not _only_resembles_data(top[at], rows[-1], numeric)), None)
    if data is None:
        return _start_without_numbers(rows, width)
    has_names_above = any(_names_columns(row, rows[data]) for row in rows[:data])
    if not has_names_above and _has_numbers_for_names(rows[data], rows[data + 1 :], numeric):
        return Start(data, data + 1)

    def likelihood(at: int) -> tuple[int, int]:
        """A header has the most names. Of several such rows, it is the first below the last gap."""
        names = set(rows[at].cells) - {""}
        if not rows[at].at(0) and rows[at + 1].at(0) == "0":
            names.add("")  # pandas gives its index no name.
        return len(names), sum(row.follows_gap for row in rows[: at + 1])

    named = [at for at in range(data) if not all(is_missing(rows[at].at(column)) for column in numeric)]
    if not named:
        if not data or (rows[0].filled == 1 and 2 * rows[0].filled < usually_filled):
            return Start(None, data)
        return _start_without_numbers(rows, width)
    header = max(named, key=likelihood)
    # A lower level may have the most names. Each of them then repeats, and the full row above tells them apart.
    while header and _repeats_names(rows[header]) and rows[header - 1].filled >= rows[header].filled:
        header -= 1
    if _continue_header(rows[header + 1 : data], rows[data:], numeric):
        return Start(header, data)
    return Start(header, header + 1)
