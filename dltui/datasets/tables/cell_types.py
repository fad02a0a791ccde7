"""How the cells of each column of a CSV file are read: as numbers, as lists of numbers, or as text."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

from dltui.datasets.folders import first_few
from dltui.datasets.tables import numbers
from dltui.datasets.tables.header import Cells
from dltui.datasets.tables.text import TextFile

_MOSTLY = 0.9
_NOTATIONS = {"point": numbers.POINT, "comma": numbers.COMMA}
Parser = Callable[[str], Any]
Column = list[tuple[int, str]]
"""The cells that are not missing, each after the number of its line."""


def odd_cell_note(line: int, name: str, cell: str) -> str:
    return (
        f"line {line:,}: {name} holds {reprlib.repr(cell)} among numbers, so a batch with such a cell "
        "has no tensor for it; write a plain number, or leave the cell empty"
    )


def _mostly(fits: Callable[[str], bool], cells: Column) -> bool:
    """In a short column, one cell may differ."""
    count = sum(fits(cell) for _, cell in cells)
    return count > 0 and (count >= _MOSTLY * len(cells) or count >= max(len(cells) - 1, 2))


class CellTypes:
    """`decimal` is that knob. `notes` gathers the readings that may surprise."""

    def __init__(self, file: TextFile, separator: str, decimal: str) -> None:
        self._file = file
        self._separator = separator
        self._decimal = decimal
        self.notes: list[str] = []

    def _notation(self, columns: dict[str, Column]) -> numbers.Notation:
        """For the columns whose own cells do not prove one."""
        if self._decimal in _NOTATIONS:
            return _NOTATIONS[self._decimal]
        proven = {numbers.proven_notation([cell for _, cell in cells]) for cells in columns.values()} - {None}
        if len(proven) == 1:
            return proven.pop() or numbers.POINT
        for name, cells in columns.items():
            # Files with semicolons come from places that write decimal commas, so a point is as unclear there.
            marks = ",." if self._separator == ";" else ","
            unclear = [(line, cell) for line, cell in cells if any(mark in cell for mark in marks)]
            if not unclear or numbers.proven_notation([cell for _, cell in cells]):
                continue
            line, cell = unclear[0]
            if self._separator != ",":
                raise self._file.refusal(
                    line,
                    f"{cell} in {name} may have a decimal mark or a thousands mark; set decimal=point or decimal=comma",
                )
            self.notes.append(
                f"line {line:,}: {cell} in {name} is read as {numbers.POINT.parse(cell)}; "
                "if that is wrong, set decimal=comma"
            )
            return numbers.POINT
        if self._separator == ",":
            return numbers.POINT
        return numbers.PLAIN

    def _number_parsers(self, columns: dict[str, Column]) -> dict[str, Parser]:
        numeric = {name: [each for each in cells if numbers.is_number(each[1])] for name, cells in columns.items()}
        usual = self._notation(numeric)
        is_chosen = self._decimal != "auto"
        parsers: dict[str, Parser] = {}
        odd, with_commas = [], []
        for name, cells in columns.items():
            notation = usual if is_chosen else numbers.proven_notation([cell for _, cell in cells]) or usual
            parsers[name] = notation.parse
            odd += [(line, name, cell) for line, cell in cells if not notation.fits(cell)]
            if notation is numbers.COMMA:
                with_commas += [(line, name, cell) for line, cell in numeric[name] if "," in cell]
        if odd:
            self.notes.append(odd_cell_note(*min(odd)))
        if with_commas and self._separator != ";" and not is_chosen:
            line, name, cell = min(with_commas)
            self.notes.append(
                f"line {line:,}: the comma of {cell} in {name} is read as a decimal one; "
                "if that is wrong, set decimal=point"
            )
        return parsers

    def parsers(self, names: Sequence[str], body: Sequence[Cells]) -> list[Parser | None]:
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
        parsers.update(self._number_parsers(numeric))
        if not_plain:
            line, cell = next(iter(not_plain.values()))
            self.notes.append(
                f"line {line:,}: {reprlib.repr(cell)} is no plain number, so the cells of "
                f"{first_few(list(not_plain))} stay text; plain numbers become tensors"
            )
        return list(parsers.values())
