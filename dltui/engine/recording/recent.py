"""Writing the parts that `session.recent` describes. Only the last two are kept."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from dltui.engine.recording.storage import Storage
from dltui.model.secrets import Redactor
from dltui.session import checkpoints
from dltui.session.budget import MIB
from dltui.session.log import Line, LogWriter, open_private
from dltui.session.recent import Part
from dltui.session.state import Node
from dltui.session.store import beside

_USUAL_PART_BYTES = 4 * MIB
_ROOM_FOR_CHECKPOINTS = 4 * _USUAL_PART_BYTES
_MOST_MERGED_SHARE = 0.75


class RecentLog:
    def __init__(self, log: Path, redact: Redactor, storage: Storage) -> None:
        self._log = log
        self._redact = redact
        self._storage = storage
        self._parts: list[Part] = []
        self._serial = 0
        self._writer: LogWriter | None = None
        self._has_failed = False
        self._next_checkpoint = math.inf

    @property
    def is_current(self) -> bool:
        """Whether its parts lack nothing."""
        return self._writer is not None and not self._has_failed

    @property
    def is_full(self) -> bool:
        if self._writer is None:
            return False
        wanted = max(_USUAL_PART_BYTES, 3 * self._parts[-1].merged_bytes)
        return self._writer.size > min(wanted, self._storage.budget.recent // 2)

    @property
    def place(self) -> tuple[Path, int, int] | None:
        """The current part, with its bytes and its lines so far."""
        if self._writer is None or self._has_failed:
            return None
        return self._parts[-1].path, self._writer.size, self._writer.lines

    def append(self, line: Line) -> None:
        if self._writer:
            self._writer.append(line)

    def flush(self) -> None:
        if self._writer and (data := self._writer.take()):
            path = self._parts[-1].path
            self._add(lambda: self._append(path, data), len(data))

    def save_checkpoint_if_due(self, node: Node) -> None:
        """`node` is the state of all that has been flushed."""
        if self._writer is None or self._writer.size < self._next_checkpoint:
            return
        part, frozen = self._parts[-1], checkpoints.freeze(node)
        offset, number = self._writer.size, self._writer.lines
        self._add(lambda: checkpoints.save_of_part(part, offset, number, frozen, self._redact), len(frozen))
        self._next_checkpoint = offset + max(checkpoints.EVERY_RECENT_BYTES, len(frozen))

    def interrupt(self) -> None:
        """Its parts stay, as they are still the most that has been stored."""
        self._writer = None

    def begin_part(self, offset: int, merged: Iterable[Line]) -> None:
        """Start the next part. If there is no room for one, the parts are no longer current."""
        writer = LogWriter(self._redact)
        for line in merged:
            writer.append(line)
        if writer.size >= _MOST_MERGED_SHARE * (self._storage.budget.recent // 2):
            self.interrupt()
            return
        self._remove_all_but(1 if self.is_current else 0)
        self._serial += 1
        part, data = Part.beside(self._log, self._serial, offset, writer.size), writer.take()
        self._writer, self._parts = writer, [*self._parts, part]
        self._add(lambda: self._create(part.path, data), len(data))
        # Where room is short the parts are small, and so are read quickly without checkpoints.
        has_room = self._storage.budget.recent >= _ROOM_FOR_CHECKPOINTS
        self._next_checkpoint = 0 if has_room else math.inf

    def remove(self) -> None:
        self.interrupt()
        self._remove_all_but(0)

    def _remove_all_but(self, kept: int) -> None:
        count = max(0, len(self._parts) - kept)
        old, self._parts = self._parts[:count], self._parts[count:]

        def remove() -> None:
            for part in old:
                checkpoints.remove_of_part(part)
                with contextlib.suppress(OSError):
                    part.path.unlink()
            if not kept:
                self._has_failed = False

        self._storage.add(remove)

    def _add(self, write: Callable[[], None], size: int) -> None:
        """The event log will have these figures too, so a failure here must not hold that log up."""

        def task() -> None:
            try:
                if not self._has_failed:
                    write()
            except OSError:
                self._has_failed = True

        self._storage.add(task, size)

    def _create(self, path: Path, data: bytes) -> None:
        """A reader must never find half of a part's beginning."""
        draft = beside(self._log, "recent", ".tmp")
        try:
            with open(draft, "wb", opener=open_private) as file:
                file.write(data)
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)

    def _append(self, path: Path, data: bytes) -> None:
        with open(path, "ab", opener=open_private) as file:
            file.write(data)
        os.utime(self._log)  # other machines tell by its time that the engine still runs
