"""A text file as a table: its lines, and the rows that are made of them."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import pyarrow as pa

from dltui.datasets.columns import Row, Sample
from dltui.datasets.errors import DatasetError
from dltui.datasets.streams import Turn
from dltui.datasets.tables.options import ReadOptions
from dltui.model.text import BYTE_ORDER_MARK, GIVE_ENCODING, undecodable
from dltui.probe.measure.spans import note_failure, span

LONGEST_ROW = 128_000_000
"""In characters."""
_ROWS_AT_ONCE = 64
_CHARACTERS_AT_ONCE = 2 << 20
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd"}

Record = tuple[int, int, str]
"""The text of one row: the number of its first line, its offset in bytes of UTF-8, and the text."""


def utf8_length(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text.encode())


def first_records(records: Iterator[Record], most: int, characters: int, least: int = 1) -> list[Record]:
    """The next `most` records, or fewer if they are long."""
    found = []
    for record in itertools.islice(records, most):
        found.append(record)
        characters -= len(record[2])
        if characters < 0 and len(found) >= least:
            break
    return found


@dataclass
class TextFile:
    """Plain text, with a row for each line that is not blank. JSON and CSV make other rows of the lines."""

    path: str
    encoding: str = "utf-8"

    @property
    def paths(self) -> list[str]:
        """All the files that its rows come from."""
        return [self.path]

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.path.lower().rpartition(".")[2])

    @property
    def can_be_read_in_place(self) -> bool:
        """Whether a record's offset is one in the file itself."""
        return self.encoding == "utf-8" and not self.compression

    def refusal(self, line: int, reason: str) -> DatasetError:
        return DatasetError(f"{self.path}, line {line:,}: {reason}")

    def too_long(self, line: int) -> DatasetError:
        return self.refusal(line, f"this row is longer than the limit of {LONGEST_ROW:,} characters; split it")

    def lines(self, longest: int | None = None) -> Generator[Record]:
        """With their line ends. A line over `longest` comes in parts; without that, one over the limit is refused."""
        number, offset = 1, 0
        most = longest or LONGEST_ROW + 1
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open(self.path, "rb"))
            unpacked = pa.CompressedInputStream(file, self.compression) if self.compression else file
            text = stack.enter_context(io.TextIOWrapper(unpacked, self.encoding, newline=""))
            try:
                for line in iter(functools.partial(text.readline, most), ""):
                    is_part = len(line) == most and line[-1] != "\n"
                    if is_part and not longest:
                        raise self.too_long(number)
                    if not offset and line[0] == BYTE_ORDER_MARK:
                        line, offset = line[1:], utf8_length(BYTE_ORDER_MARK)
                    if not offset and "\0" in line[:2]:
                        raise self.refusal(1, f"it starts with a zero byte, as UTF-16 does; {GIVE_ENCODING}")
                    yield number, offset, line
                    offset += utf8_length(line)
                    if not is_part:
                        number += 1
            except UnicodeError as error:
                raise undecodable(error, self.path, self.encoding, GIVE_ENCODING, number - 1) from None

    def records(self) -> Iterator[Record]:
        return (record for record in self.lines() if record[2].strip())

    def fields(self, line: int, text: str) -> Sample:
        """Raises ValueError if the row is broken."""
        return {"text": text.rstrip("\r\n")}

    def field(self, line: int, text: str, name: str) -> object:
        return self.fields(line, text).get(name)

    def column(self, name: str) -> Iterator[object]:
        """Its value in each record, and None in a broken one."""
        for line, _, text in self.readable_records():
            try:
                yield self.field(line, text, name)
            except (ValueError, RecursionError):
                yield None

    def empty_rows(self) -> int:
        """How many rows `records` has left out, since all their cells are empty."""
        return 0

    def notes(self) -> list[str]:
        """What the user should know of how the first lines were understood."""
        return []

    def passed_over(self) -> list[str]:
        """The first lines that are no rows, in a phrase for each sort."""
        return []

    def parse(self, line: int, text: str) -> Row | None:
        place = f"line {line:,}"
        try:
            return Row(self.fields(line, text), self.path, place)
        except DatasetError:
            raise
        except (ValueError, RecursionError) as error:
            note_failure("parse", error, path=f"{self.path}, {place}")
            return None

    def readable_records(self) -> Iterator[Record]:
        try:
            yield from self.records()
        except (OSError, pa.ArrowException) as error:
            note_failure("read", OSError(f"the rest of this file is skipped: {error}"), path=self.path)

    def rows(self, turn: Turn) -> Iterator[Row]:
        records = itertools.islice(self.readable_records(), turn.first, None, turn.every)
        while True:
            with span("read"):
                some = first_records(records, _ROWS_AT_ONCE, _CHARACTERS_AT_ONCE)
            with span("parse"):
                rows = [self.parse(line, text) for line, _, text in some]
            if not rows:
                return
            yield from filter(None, rows)


def open_text(path: str, options: ReadOptions) -> list[TextFile]:
    return [TextFile(path, options.encoding)]
