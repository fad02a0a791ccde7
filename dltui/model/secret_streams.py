"""Hiding secrets in output that comes in pieces, any of which may end in the middle of one."""

from __future__ import annotations

import re

from dltui.model.secret_finding import KEY_BEGINS
from dltui.model.secrets import HIDDEN, Redactor

_LONGEST_LINE = 1 << 16
_KEPT_OF_A_LONG_LINE = 4096
_MOST_KEY_LINES = 200
# A logger may put its own words before each line of a key.
_KEY_TEXT = re.compile(r"[A-Za-z\d+/=]{16,}|[A-Za-z\d+/=]+(?=\s*$)")
_FULL_KEY_LINE = re.compile(r"[A-Za-z\d+/=]{40}")


class RedactedStream:
    """Every byte that is no part of a secret passes as it is, whatever its encoding."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._held = b""
        self._key_lines_left = 0
        self._was_key_line = False

    def feed(self, data: bytes) -> bytes:
        """The lines that are now finished. A carriage return finishes one too."""
        data = self._held + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        finished, self._held = self._hide(data[:end]), data[end:]
        if len(self._held) > _LONGEST_LINE:
            finished += self._start_of_long_line()
        return finished

    def _start_of_long_line(self) -> bytes:
        """Its end is held, with the last word as it came, since that may be the first part of a secret."""
        last_word = self._held[-_KEPT_OF_A_LONG_LINE:].rpartition(b" ")[2]
        hidden = self._hide(self._held.removesuffix(last_word))
        self._held = hidden[-_KEPT_OF_A_LONG_LINE:] + last_word
        return hidden[:-_KEPT_OF_A_LONG_LINE]

    def finish(self) -> bytes:
        """The last line, if it has no end."""
        held, self._held = self._held, b""
        return self._hide(held)

    def _hide(self, data: bytes) -> bytes:
        text = data.decode(errors="surrogateescape")
        if self._key_lines_left or KEY_BEGINS.search(text):
            text = "".join(map(self._without_key, text.splitlines(keepends=True)))
        return self._redact(text).encode(errors="surrogateescape")

    def _without_key(self, line: str) -> str:
        """Other processes may print between the lines of a private key, and those lines stay."""
        if KEY_BEGINS.search(line) and "-----END" not in line:
            self._key_lines_left = _MOST_KEY_LINES
        elif self._key_lines_left:
            self._key_lines_left -= 1
            if "-----END" in line:
                self._key_lines_left = 0
            may_be_last, self._was_key_line = self._was_key_line, bool(_FULL_KEY_LINE.search(line))
            if self._was_key_line or may_be_last:
                return _KEY_TEXT.sub(HIDDEN, line)
        return line
