"""Append-only log files: one writer each, a checksum and a JSON object on every line."""

from __future__ import annotations

import contextlib
import json
import math
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dltui.model.secrets import Redactor
from dltui.protocol.wire import encode

Line = dict[str, Any]
"""A line as it was read. It may be damaged, or from another release, so it is not yet known to be an event."""

MAX_LINE_BYTES = 64 << 20
_TAIL_BYTES = 1 << 16
_LINE_START = b' {"type":'
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN and Infinity are no measurements


def frame(event: Mapping[str, object]) -> bytes:
    line = encode(event)
    return b"%08x %b" % (zlib.crc32(line), line)


def _is_whole(line: bytes) -> bool:
    return line[:9] == b"%08x " % zlib.crc32(line[9:])


def _decoded(line: bytes) -> Line | None:
    try:
        event = _DECODER.decode(line[9:].decode())
    except (ValueError, RecursionError):
        return None
    if not isinstance(event, dict):
        return None
    return event


def unframe(line: bytes) -> Line | None:
    """The event on a whole line, or None if the line is damaged."""
    if not _is_whole(line):
        return None
    return _decoded(line)


def last_event(path: Path) -> Line:
    """The last whole one near the end; empty if there is none."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return next(filter(None, map(unframe, reversed(file.readlines()))), {})
    return {}


def open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Redacted(dict[str, Any]):
    """A line whose secrets are hidden. Only `redacted` makes one."""


def redacted(event: Mapping[str, Any], redact: Redactor) -> Redacted:
    if isinstance(event, Redacted):
        return event
    return Redacted(redact.everything_in(dict(event)), type=event["type"])


def learn_secrets(fields: Mapping[str, Any], redact: Redactor) -> None:
    """A secret that a stored command or setting gives away is from then on hidden wherever it appears."""
    if "command" in fields:
        redact.command(fields["command"].split(" "))
    if "knobs" in fields:
        redact.learn(fields["knobs"])


class LogWriter:
    """Turns events into the lines of one log. All that is recorded comes through here, and so is redacted."""

    def __init__(self, redact: Redactor) -> None:
        self.size = 0
        """The bytes of all its lines so far."""
        self.lines = 0
        self._redact = redact
        self._pending: list[bytes] = []

    def append(self, event: Mapping[str, Any]) -> None:
        self.lines += 1
        line = frame({**redacted(event, self._redact), "n": self.lines})
        self._pending.append(line)
        self.size += len(line)

    def take(self) -> bytes:
        """The lines since the last call."""
        data, self._pending = b"".join(self._pending), []
        return data


class LogReader:
    """Reads on from where it stopped, and past damage. A torn last line is left, as it may yet be completed."""

    def __init__(
        self,
        path: Path,
        offset: int = 0,
        number: int | None = 0,
        waits_at_hole: Callable[[Path, int], bool] | None = None,
    ) -> None:
        """`waits_at_hole` is asked about the offset of a NUL byte, which may yet be filled in."""
        self._waits_at_hole = waits_at_hole
        self.path = path
        self.offset = offset
        self.number = number
        """The highest number that a line has had, or None if it is not known what came before `offset`."""
        self.bad_lines = 0
        self.skipped_numbers = 0
        """These two tell of what is lost. Whoever has accounted for that sets them back to 0."""

    def whole_lines(self, until_offset: float = math.inf) -> Iterator[bytes]:
        # Opened anew each time, which is what makes NFS show another machine's appends.
        with self.path.open("rb") as file:
            file.seek(self.offset)
            while self.offset < until_offset and (line := file.readline(MAX_LINE_BYTES)):
                if not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
                    return
                is_whole = _is_whole(line)
                if not is_whole and self._stops_before(line):
                    return
                self.offset += len(line)
                if not is_whole:
                    self.bad_lines += 1
                    # Damage to a line's end joins it to the next line, which is whole.
                    line = line[max(0, line.rfind(_LINE_START) - 8) :]
                    if not _is_whole(line):
                        continue
                yield line

    def _stops_before(self, line: bytes) -> bool:
        if self._waits_at_hole is None or b"\0" not in line:
            return False
        return self._waits_at_hole(self.path, self.offset + line.index(b"\0"))

    def read(self, kinds: Iterable[str] = (), until_offset: float = math.inf) -> Iterator[Line]:
        """With `kinds`, other types of event are passed over unread, and the lines' numbers are not checked."""
        starts = tuple(b'{"type":"%b"' % kind.encode() for kind in kinds)
        for line in self.whole_lines(until_offset):
            if starts and not line.startswith(starts, 9):
                continue
            event = _decoded(line)
            if event is None:
                self.bad_lines += 1
                continue
            if not starts:
                self._check_number(event.get("n"))
            yield event

    def _check_number(self, number: object) -> None:
        if not isinstance(number, int):
            return
        if self.number is None:
            self.number = number
        elif number > self.number:
            self.skipped_numbers += number - self.number - 1
            self.number = number
