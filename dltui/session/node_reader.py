"""Reading one machine's files into its state."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from pathlib import Path

from dltui.model.secrets import Redactor
from dltui.session import checkpoints, fold, latest, losses
from dltui.session.holes import Holes
from dltui.session.log import Line, LogReader, learn_secrets, redacted
from dltui.session.recent import Part
from dltui.session.state import Node
from dltui.session.store import attached_file, beside

_WITHOUT_TEXT = ("calls", "batches", "epochs", "order", "lanes", "system", "usage", "position", "opening")
_NEAR_S = 30
_SAVED_ON_THE_WAY = 32


def without_secrets(line: Line, redact: Redactor) -> Line:
    """An earlier release may have recorded what this one knows to hide."""
    if line["type"] in _WITHOUT_TEXT:
        return line
    learn_secrets(line, redact)
    return redacted(line, redact)


class NodeReader:
    def __init__(self, path: Path, redact: Redactor, needs_charts: bool = True) -> None:
        self.path = path
        self._needs_charts = needs_charts
        self._charting: NodeReader | None = None
        """It reads the log once more, for the charts that this one has left out."""
        self.size = 0
        """The event log's, at the last reading."""
        self.shift_s = 0.0
        """What its clock shows when the first machine's starts, if a part of the session is read."""
        self.written = 0.0
        """When the event log was last written to, by the storage's clock."""
        self.is_at_end = False
        """Whether the last reading took all that the files held."""
        self.holes = Holes(path)
        self._redact = redact
        self._uses_checkpoints = True
        self._rewind()

    def _rewind(self) -> None:
        self.node = Node()
        self.log_offset = 0
        """The end of the event log's last line that is in the state."""
        self.skipped_bytes = 0
        """How much of the event log was not read, as a checkpoint stood for it."""
        self.offset = 0
        """It grows with whatever is read."""
        self.part: Part | None = None
        """The recent part that is being read, once the event log has been left."""
        self._source = self._open(self.path)
        self._ahead: Line | None = None
        self._saved_at, self._save_every = 0, checkpoints.EVERY_BYTES

    def _open(self, path: Path, offset: int = 0, number: int | None = 0) -> LogReader:
        return LogReader(path, offset, number, self.holes.waits_at)

    @property
    def ends_in_damage(self) -> bool:
        return self._source.bad_lines > 0

    @property
    def has_more(self) -> bool:
        """Whether the last reading stopped at its time, and not at the log's end."""
        return self._ahead is not None

    @property
    def lacks_charts(self) -> bool:
        """Whether they are wanted, and have yet to be read."""
        return self._needs_charts and not self.node.has_charts

    def want_charts(self, are_wanted: bool) -> None:
        self._needs_charts = are_wanted
        if not are_wanted:
            self._charting = None
            if self.node.has_charts:
                latest.drop_charts(self.node)

    def read_charts(self, parts: list[Part], until: float, deadline: float) -> None:
        """They are taken over once the second reading has come to the same line as this one."""
        self._charting = charting = self._charting or NodeReader(self.path, self._redact)
        if charting.read(parts, until, deadline) and self.read(parts, until) and charting._place == self._place:
            latest.take_charts(self.node, charting.node)
            self._charting = None

    @property
    def _place(self) -> tuple[Path, int]:
        return self._source.path, self._source.offset

    def leave_checkpoints(self) -> None:
        """The state is no longer that of the whole log, so none may replace it or be made of it."""
        self._uses_checkpoints = False

    def read(self, parts: list[Part], until: float = math.inf, deadline: float = math.inf) -> bool:
        """Whether it got there before the deadline."""
        status = self.path.stat()
        self.size, self.written = status.st_size, status.st_mtime
        self.is_at_end = self.holes.is_waiting = False
        parts = [part for part in parts if part.offset <= self.size]
        if self._uses_checkpoints and (
            self.holes.forget_filled() or until < self.node.t or self._has_lost_its_way(parts)
        ):
            self._rewind()
        if self.part is None and self._uses_checkpoints:
            self._skip(parts, until)
        # A reader that only follows a running session leaves the saving to its engine.
        is_catching_up = self.size - self.log_offset >= checkpoints.EVERY_BYTES or self._saved_at == 0
        try:
            for line in self._lines(parts):
                if not self._take(line, until):
                    return True
                if is_catching_up and self.log_offset - self._saved_at >= self._spacing():
                    self._save()
                if time.monotonic() >= deadline:
                    return False
        except FileNotFoundError:
            if self.part is None:
                raise
            self._rewind()  # the engine has just removed that part
            return False
        if is_catching_up and self.log_offset - self._saved_at >= checkpoints.EVERY_BYTES:
            self._save()
        self.is_at_end = not self.holes.is_waiting
        return True

    def _has_lost_its_way(self, parts: list[Part]) -> bool:
        """Whether its part has been removed, or it has read the event log past the place where the parts begin."""
        if self.part:
            return self.part not in parts
        return bool(parts) and self.log_offset > parts[0].offset

    def _skip(self, parts: list[Part], until: float) -> None:
        """Go on from a saved state, if one is nearer to `until`."""
        if not (self._skip_to_latest(parts, until) or self._skip_into(parts, until)):
            self._skip_ahead(parts[0].offset if parts else self.size, until)
        if not self._needs_charts:
            self.want_charts(False)

    def _skip_to_latest(self, parts: list[Part], until: float) -> bool:
        if self.log_offset or self._needs_charts:
            return False
        for part in reversed(parts):
            if saved := latest.load(self.path, part.path, until, self._redact):
                self._go_on_from(saved, part)
                return True
        saved = latest.load(self.path, self.path, until, self._redact)
        if saved is None or (parts and saved.offset > parts[0].offset):
            return False
        self._go_on_from(saved, None)
        return True

    def _go_on_from(self, saved: checkpoints.Checkpoint, part: Part | None) -> None:
        self.node, self.part = saved.node, part
        self._source = self._open(part.path if part else self.path, saved.offset, saved.number)
        self.offset = self.log_offset = self.skipped_bytes = self._saved_at = part.offset if part else saved.offset

    def _skip_into(self, parts: list[Part], until: float) -> bool:
        """Whether a reader that has read nothing could begin within one of the recent parts."""
        if self.log_offset:
            return False
        for part in reversed(parts):
            if saved := checkpoints.load_of_part(part, until, self._redact):
                self._go_on_from(saved, part)
                return True
        return False

    def _skip_ahead(self, last_offset: int, until: float) -> None:
        is_far = last_offset - self.log_offset > checkpoints.EVERY_BYTES and until - self.node.t > _NEAR_S
        if self.log_offset and not is_far:
            return
        saved = checkpoints.load(self.path, until, range(self.log_offset + 1, last_offset + 1), self._redact)
        if saved:
            self._rewind()
            self._go_on_from(saved, None)

    def _spacing(self) -> int:
        return max(self._save_every, self.size // _SAVED_ON_THE_WAY)

    def _save(self) -> None:
        if self.holes.may_yet_be_filled or not self.node.has_charts:
            self._saved_at = self.log_offset
        elif self._uses_checkpoints and self.part is None and self.log_offset == self._source.offset:
            frozen = checkpoints.freeze(self.node)
            checkpoints.save(self.path, self.log_offset, self._source.number, frozen, self._redact)
            self._saved_at, self._save_every = self.log_offset, checkpoints.bytes_until_next(frozen)

    def _lines(self, parts: list[Part]) -> Iterator[Line]:
        if self._ahead:
            ahead, self._ahead = self._ahead, None
            yield ahead
        if self.part is None:
            if not parts:
                yield from self._source.read()
                return
            yield from self._source.read(until_offset=parts[0].offset)
            if self.holes.is_waiting:
                return
            self._turn_to(parts[0], self._open(parts[0].path))
        while self.part:
            yield from self._source.read()
            following = next((part for part in parts if part > self.part), None)
            if following is None or self.holes.is_waiting:
                return
            self._turn_to(following, self._open(following.path, following.merged_bytes, number=None))

    def _turn_to(self, part: Part, source: LogReader) -> None:
        source.bad_lines = self._source.bad_lines
        self.part, self._source = part, source

    def _take(self, line: Line, until: float) -> bool:
        """False if the line is later than `until`, and is kept for the next reading."""
        try:
            if line["t"] > until and self.node.mode:
                self._ahead = line
                return False
            self.apply(line, self._source)
        except fold.NewerFormat:
            raise
        except fold.MALFORMED:
            self._source.bad_lines += 1
            return True
        if self.part is None:
            self.offset = self.log_offset = self._source.offset
        else:
            self.offset += 1
        return True

    def apply(self, line: Line, source: LogReader) -> None:
        """Fold a line, and account for what was lost before it."""
        lacks_header = not self.node.mode and line["type"] != "session"
        if source.bad_lines or source.skipped_numbers or lacks_header:
            records = source.skipped_numbers or None
            losses.note_lost_lines(self.node, "damage", float(line["t"]), records, source.path.name)
            source.bad_lines = source.skipped_numbers = 0
        if lacks_header:
            is_job = beside(self.path, "job", ".json").exists() or attached_file(self.path).exists()
            self.node.mode = "run" if is_job else "bench"
            self.node.lost_its_header = True
        fold.apply(self.node, without_secrets(line, self._redact))
