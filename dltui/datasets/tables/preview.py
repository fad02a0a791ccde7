"""The rows of a text table from which its columns are judged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dltui.datasets.columns import Row
from dltui.datasets.errors import DatasetError
from dltui.datasets.streams import Turn
from dltui.datasets.tables.text import TextFile, first_records

_FILES = 16
_ROWS_OF_A_FILE = 1000
_CHARACTERS_OF_A_FILE = 1 << 20
_ROWS_AS_THEY_COME = 16


@dataclass(frozen=True)
class Preview:
    """The first rows, and then those that fill a column for the first time. Rows of JSON may each have their own."""

    files: Sequence[TextFile]

    def rows(self, turn: Turn) -> Iterator[Row]:
        seen, shown = set[str](), 0
        broken = None
        for file in self.files[:_FILES]:
            for line, _, text in first_records(file.readable_records(), _ROWS_OF_A_FILE, _CHARACTERS_OF_A_FILE):
                try:
                    fields = file.fields(line, text)
                except (ValueError, RecursionError) as error:  # It is named when it is loaded.
                    broken = broken or file.refusal(line, f"{error}. No other row can be read either")
                    continue
                filled = {name for name, value in fields.items() if value is not None and value != ""}
                if shown < _ROWS_AS_THEY_COME or not filled <= seen:
                    seen |= filled
                    shown += 1
                    yield Row(fields, file.path, f"line {line:,}")
        if not shown:
            raise broken or DatasetError(f"{self.files[0].path} has no row that can be read")
