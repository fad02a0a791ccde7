"""JSON Lines, and files that hold one JSON array."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterator

from dltui.datasets.columns import Sample
from dltui.datasets.folders import first_few
from dltui.datasets.tables.numbers import POINT
from dltui.datasets.tables.options import ReadOptions
from dltui.datasets.tables.text import LONGEST_ROW, Record, TextFile, first_records, utf8_length
from dltui.model.text import BYTE_ORDER_MARK

_DECODER = json.JSONDecoder()
_BLANK = re.compile(r"[ \t\r\n]*")
_AFTER_ITEM = re.compile(r"[ \t\r\n]*([,\]])")
_PART = 1 << 18
_ROWS_LOOKED_AT = 32


def _line_ends(text: str, start: int, end: int) -> int:
    return text.count("\n", start, end) or text.count("\r", start, end)


class _Array:
    """The items of an array that may be larger than memory. The library finds where each of them ends."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._parts = file.lines(_PART)
        self._text = ""
        self._at = 0
        self._line = 1
        self._offset = 0

    def _read_more(self) -> bool:
        """At least doubles the text that is left, so that a long item is not parsed too often."""
        left = self._text[self._at :]
        if len(left) > LONGEST_ROW:
            return False
        if not (parts := first_records(self._parts, LONGEST_ROW, max(len(left), _PART))):
            return False
        if not self._text:
            self._offset = parts[0][1]
        self._text = left + "".join(text for _, _, text in parts)
        self._at = 0
        return True

    def _move_to(self, end: int) -> None:
        self._line += _line_ends(self._text, self._at, end)
        self._offset += utf8_length(self._text[self._at : end])
        self._at = end

    def _next_character(self) -> str:
        """The first that is not blank, which it moves to. Empty at the end of the file."""
        while True:
            if blank := _BLANK.match(self._text, self._at):
                self._move_to(blank.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _end_of_item(self) -> int:
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
                if _AFTER_ITEM.match(self._text, end):
                    return end
                reason = "Expecting ',' or ']'"
            except json.JSONDecodeError as error:
                end, reason = error.pos, error.msg.removesuffix(" at")
            except (ValueError, RecursionError) as error:
                raise self._file.refusal(self._line, f"{error}; mend this item of the array") from None
            line = self._line + _line_ends(self._text, self._at, end)
            if not self._read_more():
                if len(self._text) - self._at > LONGEST_ROW:
                    reason += f", or the item is longer than the limit of {LONGEST_ROW:,} characters"
                raise self._file.refusal(line, f"{reason}; mend the JSON array there")

    def __iter__(self) -> Iterator[Record]:
        self._next_character()
        self._move_to(self._at + 1)
        while self._next_character() != "]":
            end = self._end_of_item()
            yield self._line, self._offset, self._text[self._at : end]
            self._move_to(end)
            if self._next_character() == ",":
                self._move_to(self._at + 1)
        self._move_to(self._at + 1)
        if self._next_character():
            raise self._file.refusal(self._line, "more text follows the JSON array; keep one array in a file")


class JsonFile(TextFile):
    @functools.cached_property
    def _is_array(self) -> bool:
        """Lines of lists start with a bracket too, but each of them ends with one."""
        filled = (record for record in self.lines(_PART) if record[2].strip())
        if not (start := first_records(filled, 1000, 16 * _PART, least=2)):
            return False
        line = start[0][0]
        first = "".join(text for number, _, text in start if number == line).strip()
        second = next((text.lstrip() for number, _, text in start if number > line), "")
        if first == "{":
            raise self.refusal(
                line,
                "an object starts here and goes on over several lines; a table is one JSON array, "
                "or has one object on each line, as `jq -c` writes them",
            )
        return first.startswith("[") and not (first.endswith("]") and second.startswith("["))

    def records(self) -> Iterator[Record]:
        if self._is_array:
            return iter(_Array(self))
        return super().records()

    def fields(self, line: int, text: str) -> Sample:
        try:
            value = _DECODER.decode(text.removeprefix(BYTE_ORDER_MARK))  # Files that were joined have several.
        except json.JSONDecodeError as error:
            reason = f"{error.msg.removesuffix(' at')} at column {error.pos + 1:,}"
            raise ValueError(f"{reason}; each line must be one JSON value, so mend it or remove it") from None
        if isinstance(value, dict):
            return value
        if isinstance(value, str):
            return {"text": value}
        return {"value": value}

    def notes(self) -> list[str]:
        rows = []
        for line, _, text in first_records(self.records(), _ROWS_LOOKED_AT, _PART):
            with contextlib.suppress(ValueError, RecursionError):  # It is named when it is loaded.
                rows.append((line, self.fields(line, text)))
        if not rows:
            return []
        line, first = rows[0]
        quoted = [name for name in first if all(_is_quoted_number(fields.get(name)) for _, fields in rows)]
        if not quoted:
            return []
        return [
            f"line {line:,}: the numbers in {first_few(quoted)} are in quotation marks, so they stay text; "
            "without the marks they become tensors"
        ]


def _is_quoted_number(value: object) -> bool:
    return isinstance(value, str) and POINT.fits(value)


def open_json(path: str, options: ReadOptions) -> list[JsonFile]:
    return [JsonFile(path, options.encoding)]
