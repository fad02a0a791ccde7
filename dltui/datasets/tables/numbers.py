"""Which columns of a CSV file hold numbers, and how they are written."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none"})
_LIST = re.compile(r"\[[-+\d\s,.eE]*\]")
# Such as $5, 12 kg, 40%, (3.5) and 3.5-.
_NUMBER_WITH_SIGNS = re.compile(r"[^\w\s]{0,2}\s?\d{1,18}([.,'\s]\d{3}){0,6}([.,]\d{1,18})?\s?[^\d\s]{0,4}")
_LONGEST_NUMBER = 64
_LONGEST_WHOLE = 18


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


class Notation:
    """A way to write numbers: with a decimal point or a decimal comma, and the other mark between thousands."""

    def __init__(self, decimal: str, thousands: str) -> None:
        self.decimal = decimal
        self.thousands = thousands
        marks = thousands + "'\u2019 \u00a0\u202f"
        # More digits than fit 64 bits, or a leading zero, make a code and no number.
        whole = rf"0|[1-9]\d{{0,{_LONGEST_WHOLE - 1}}}|[1-9]\d{{0,2}}(?:[{marks}]\d{{3}}){{1,5}}"
        fraction = rf"\d+[{decimal}]\d*|(?:{whole})[{decimal}]\d*|[{decimal}]\d+"
        self._pattern = re.compile(rf"[-+\u2212]?(?:(?:{whole}|{fraction})(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
        self._to_plain = str.maketrans({**dict.fromkeys(marks), decimal: ".", "\u2212": "-"})

    def fits(self, cell: str) -> bool:
        return len(cell) <= _LONGEST_NUMBER and self._pattern.fullmatch(cell) is not None

    def _parse_unusual(self, cell: str) -> float:
        if is_missing(cell):
            return math.nan
        if not self.fits(cell):
            raise ValueError(cell)
        plain = cell.translate(self._to_plain)
        if plain.lstrip("+-").isdecimal():
            return int(plain)
        return float(plain)

    def parse(self, cell: str) -> float:
        """Raises ValueError if the cell holds neither a number nor a word for a missing one."""
        if self.decimal == "." and "." in cell and "_" not in cell:
            try:
                return float(cell)
            except ValueError:
                return self._parse_unusual(cell)
        if cell == "0" or (cell.isdecimal() and len(cell) <= _LONGEST_WHOLE and cell[0] != "0"):
            return int(cell)
        return self._parse_unusual(cell)


POINT = Notation(".", ",")
COMMA = Notation(",", ".")
PLAIN = Notation(".", "")
"""The notation for a file that does not show what a comma means. A cell that has one stays text."""


def is_number(cell: str) -> bool:
    return POINT.fits(cell) or COMMA.fits(cell)


def is_list(cell: str) -> bool:
    return _LIST.fullmatch(cell) is not None


def resembles_number(cell: str) -> bool:
    return is_number(cell) or (len(cell) <= _LONGEST_NUMBER and _NUMBER_WITH_SIGNS.fullmatch(cell) is not None)


def list_of_numbers(cell: str) -> list[float]:
    """Parses a list as Python or numpy prints it. Raises ValueError for anything else."""
    if is_missing(cell):
        return []
    if not is_list(cell):
        raise ValueError(cell)
    items = cell[1:-1].replace(",", " ").split()
    return [int(each) if each.lstrip("+-").isdecimal() else float(each) for each in items]


def proven_notation(cells: Sequence[str]) -> Notation | None:
    """The one that more of these cells need. 1,200 proves neither."""
    marked = [cell for cell in cells if not cell.isdecimal()]
    points = sum(map(POINT.fits, marked))
    commas = sum(map(COMMA.fits, marked))
    if points == commas:
        return None
    if points > commas:
        return POINT
    return COMMA
