"""Append-only log files: one writer each, a checksum and a JSON object on every line."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dltui.protocol.wire import encode

Line = dict[str, Any]
"""A line as it was read. It may be damaged, or from another release, so it is not yet known to be an event."""

MAX_LINE_BYTES = 64 << 20
_TAIL_BYTES = 1 << 16
_LINE_START = re.compile(rb'[0-9a-f]{8} \{"type":')
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # NaN and Infinity are no measurements


def frame(event: Mapping[str, object]) -> bytes:
    line = encode(event)
    return b"%08x %b" % (zlib.crc32(line), line)


def unframe(line: bytes) -> Line | None:
    """The event on a whole line, or None if the line is damaged."""
    body = line[9:]
    if line[:9] != b"%08x " % zlib.crc32(body):
        return None
    try:
        event = _DECODER.decode(body.decode())
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def last_event(path: Path) -> Line:
    """The last whole one near the end; empty if there is none."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return next(filter(None, map(unframe, reversed(file.readlines()))), {})
    return {}


def open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


class LogWriter:
    def __init__(self, path: Path) -> None:
        self.descriptor = open_private(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._pending = bytearray()
        self.written = self._synced = 0

    @property
    def backlog(self) -> int:
        return len(self._pending)

    def append(self, event: Mapping[str, object]) -> None:
        self._pending += frame(event)

    def flush(self) -> None:
        """Raises OSError on a full disk. What was not written stays, so a later flush mends a torn line."""
        while self._pending:
            done = os.write(self.descriptor, self._pending)
            del self._pending[:done]
            self.written += done

    def sync(self) -> None:
        if self._synced != self.written:
            self._synced = self.written
            with contextlib.suppress(OSError):
                os.fsync(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)


class LogReader:
    """Reads on from where it stopped. It ends for good at damage; a torn last line may yet be completed."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self.path = path
        self.offset = offset
        self.damaged = False
        self.torn = False

    def read(self, kinds: Iterable[str] = (), until_offset: float = math.inf) -> Iterator[Line]:
        """With `kinds`, other types of event are passed over unread."""
        starts = tuple(b'{"type":"%b"' % kind.encode() for kind in kinds)
        if self.damaged:
            return
        # Opened anew each time, which is what makes NFS show another machine's appends.
        with self.path.open("rb") as file:
            file.seek(self.offset)
            self.torn = False
            while self.offset < until_offset and (line := file.readline(MAX_LINE_BYTES)):
                if not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
                    self.torn = True
                    return
                if starts and not line.startswith(starts, 9):
                    self.offset += len(line)
                    continue
                event = unframe(line)
                if event is None:
                    self.damaged = True
                    return
                self.offset += len(line)
                yield event


class SalvagingReader:
    """For a log whose lines do not depend on each other: it goes on after damage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_lines = 0

    def read(self, kind: str | None = None) -> Iterator[Line]:
        """A torn last line is not damage, as an engine may be writing it."""
        wanted = b'{"type":"%b"' % kind.encode() if kind else b""
        with self.path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                if line[:9] != b"%08x " % zlib.crc32(line[9:]):
                    self.damaged_lines += line.endswith(b"\n")
                    # Damage to a line's end joins it to the next line, which is whole.
                    line = line[max((start.start() for start in _LINE_START.finditer(line)), default=0) :]
                if line.startswith(wanted, 9) and (event := unframe(line)):
                    yield event
