"""Parallel text: files whose lines belong together by their number, such as `train.en` and `train.de`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from dltui.datasets.columns import Sample
from dltui.datasets.tables.text import Record, TextFile


@dataclass
class ParallelText(TextFile):
    """`path` is that of the first side. A record has a line of each."""

    sides: dict[str, str] = field(default_factory=dict)
    """The path for each column."""

    @property
    def paths(self) -> list[str]:
        return list(self.sides.values())

    @property
    def can_be_read_in_place(self) -> bool:
        return False

    def _lines_of_all(self) -> Iterator[tuple[Record | None, ...]]:
        return itertools.zip_longest(*(TextFile(path, self.encoding).lines() for path in self.sides.values()))

    def lines_up(self) -> bool:
        """Whether the sides have as many lines each, apart from blank ones at the end."""
        for lines in self._lines_of_all():
            if None in lines and any(each and each[2].strip() for each in lines):
                return False
        return True

    def records(self) -> Iterator[Record]:
        for number, lines in enumerate(self._lines_of_all(), 1):
            text = "\n".join(each[2].rstrip("\r\n") if each else "" for each in lines)
            if text.strip():
                yield number, 0, text

    def fields(self, line: int, text: str) -> Sample:
        return dict(zip(self.sides, text.split("\n"), strict=True))
