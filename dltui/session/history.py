"""A session's single events and calls, streamed from disk for the exports."""

from __future__ import annotations

import contextlib
import math
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import cast

from dltui.protocol.events import Event, SingleCalls, Timeline
from dltui.session.fold import MALFORMED
from dltui.session.gaps import Gap, add_gap
from dltui.session.holes import Holes
from dltui.session.log import Line, LogReader, unframe
from dltui.session.node_reader import NodeReader, without_secrets
from dltui.session.reading import Entry, Session
from dltui.session.recent import parts_by_log
from dltui.session.state import Node
from dltui.session.store import beside

_TELL_EVERY_BYTES = 1 << 20
_SEEK_STEP_BYTES = 1 << 18
_LINES_IN_A_LOOK = 32
_LONGEST_DELAY_S = 60
"""A line may stand in its log after others that are up to this much later."""


@dataclass(frozen=True)
class CallRun:
    """Successive calls. Starts are nanoseconds of session time."""

    warmup: bool
    first: int
    starts: list[int]
    ns: list[int]
    samples: list[int]

    def ending_in(self, from_s: float, to_s: float) -> CallRun:
        ends = [(start + ns) / 1e9 for start, ns in zip(self.starts, self.ns, strict=True)]
        kept = slice(bisect_left(ends, from_s), bisect_left(ends, to_s))
        return CallRun(self.warmup, self.first + kept.start, self.starts[kept], self.ns[kept], self.samples[kept])


def _end_of(event: Line) -> float | None:
    """When the last thing on a line of either log ended."""
    with contextlib.suppress(*MALFORMED):
        if "t" in event:
            return float(event["t"])
        if "slices" in event:
            return float(max(start + ns for *_, start, ns in event["slices"]) / 1e9)
        return float((sum(event["gaps"]) + event["ns"][-1]) / 1e9)
    return None


def _time_of(line: bytes) -> float | None:
    return _end_of(unframe(line) or {})


def _offset_before(path: Path, t: float) -> int:
    """The start of a line shortly before the log reaches the time `t`. It is found by bisection."""
    with path.open("rb") as file:

        def go_to_a_line(offset: int) -> int:
            file.seek(offset)
            file.readline()
            return file.tell()

        def time_at(offset: int) -> float:
            go_to_a_line(offset)
            return max(filter(None, map(_time_of, islice(file, _LINES_IN_A_LOOK))), default=math.inf)

        looks = range(0, path.stat().st_size, _SEEK_STEP_BYTES)
        before = bisect_left(looks, t, key=time_at) - 1
        if before <= 0:
            return 0
        return go_to_a_line(looks[before])


def _recent_lines(reader: NodeReader, kinds: tuple[str, ...]) -> tuple[int, list[Line]]:
    """The offset at which to leave the event log, and the lines that follow, which a running engine soon removes."""
    folder = reader.path.parent
    while parts := parts_by_log(folder, os.listdir(folder)).get(reader.path.name):
        sources = [LogReader(parts[0].path), *(LogReader(part.path, part.merged_bytes, None) for part in parts[1:])]
        with contextlib.suppress(FileNotFoundError):
            return parts[0].offset, [line for source in sources for line in source.read(kinds)]
    return reader.path.stat().st_size, []


def part_of(session: Session) -> tuple[float, float]:
    """The start and the end of what was read, in seconds since the first machine's start."""
    from_s, to_s = session.span or (0, math.inf)
    if not any(reader.has_more for reader in session.readers):
        to_s = min(to_s, max(reader.node.t - reader.shift_s for reader in session.readers))
    return from_s, to_s


def is_in_the_part(entry: Entry) -> bool:
    """False for a trial that had ended when the part began."""
    return entry.trial.ended is None or entry.trial.ended >= entry.node.since


class History:
    """What has been read of a session, once more in detail. Of a part, no more is read than that part needs."""

    def __init__(self, session: Session, on_progress: Callable[[float], object] | None = None) -> None:
        """During a long pass over the logs, `on_progress` is told what share of it is done."""
        self.session = session
        self._on_progress = on_progress
        self._told_at = 0

    def _by_node(self) -> Iterator[tuple[NodeReader, dict[int, Entry]]]:
        entries = self.session.entries()
        for reader in self.session.readers:
            yield reader, {entry.trial.id: entry for entry in entries if entry.node is reader.node}

    def _tell(self, reader: NodeReader, start: int, offset: int, end: int) -> None:
        """A pass over one machine's log from `start` to `end` has reached `offset`."""
        if self._on_progress and min(abs(offset - self._told_at), offset - start) >= _TELL_EVERY_BYTES:
            self._told_at = offset
            readers = self.session.readers
            share = (offset - start) / (max(end, offset) - start)
            self._on_progress((readers.index(reader) + share) / len(readers))

    def _lines(self, reader: NodeReader, log: LogReader, kinds: tuple[str, ...], end: int) -> Iterator[Line]:
        start = log.offset
        for line in log.read(kinds, end):
            self._tell(reader, start, log.offset, end)
            yield line

    def _event_lines(self, reader: NodeReader, kinds: tuple[str, ...]) -> Iterator[Line]:
        end = reader.log_offset
        recent: list[Line] = []
        if reader.part:
            end, recent = _recent_lines(reader, kinds)
        yield from self._lines(reader, _opened_at_the_part(reader.path, reader.node), kinds, end)
        yield from recent

    def events(self, *kinds: str) -> Iterator[tuple[Entry | None, float, Event]]:
        """Events of these types, with the trial and the time of each."""
        for entry, t, event in self.unredacted(*kinds):
            yield entry, t, cast(Event, without_secrets(cast(Line, event), self.session.redact))

    def unredacted(self, *kinds: str, with_lead_in: bool = False) -> Iterator[tuple[Entry | None, float, Event]]:
        """The same events much faster, for their numbers. An earlier release may have left secrets in their text.

        The lead-in is a minute or more before a part.
        """
        for reader, entries in self._by_node():
            for line in self._event_lines(reader, kinds):
                t, trial = line.get("t"), line.get("trial", 0)
                if not (isinstance(t, (int, float)) and isinstance(trial, int)):
                    continue
                is_wanted = _is_in_the_state(reader.node, t) or (with_lead_in and t <= reader.node.since)
                if is_wanted and (trial in entries or "trial" not in line):
                    yield entries.get(trial), t, cast(Event, line)

    def _lines_of_calls_log(self, reader: NodeReader, log: LogReader, *kinds: str) -> Iterator[Line]:
        if not log.path.is_file():
            return
        for line in self._lines(reader, log, kinds, log.path.stat().st_size):
            if self.session.span and (_end_of(line) or 0) > reader.node.t + _LONGEST_DELAY_S:
                return
            yield line

    def _calls_in(
        self, log: LogReader, reader: NodeReader, entries: dict[int, Entry]
    ) -> Iterator[tuple[Entry, CallRun]]:
        left = {number: entry.trial.calls_kept for number, entry in entries.items()}
        # A gap in the event log may have held the counts of calls that this log still has.
        uncounted = {number for gap in reader.node.gaps for number in gap.trials}
        for line in cast(Iterator[SingleCalls], self._lines_of_calls_log(reader, log)):
            try:
                if line["type"] != "calls" or line["trial"] not in entries:
                    continue
                columns = line["gaps"], line["ns"], line["samples"]
                kept = min(map(len, columns))
                if line["trial"] not in uncounted and not self.session.span:
                    # A running session has gone on since it was read; its calls are cut to match the summary.
                    kept = min(kept, left[line["trial"]])
                gaps, ns, samples = (list(map(int, column[:kept])) for column in columns)
                run = CallRun(bool(line["warmup"]), int(line["first"]), list(accumulate(gaps)), ns, samples)
            except MALFORMED:
                log.bad_lines += 1
                continue
            if self.session.span:
                run = run.ending_in(reader.node.since, reader.node.t)
            if run.ns:
                left[line["trial"]] -= len(run.ns)
                yield entries[line["trial"]], run

    def calls(self) -> Iterator[tuple[Entry, CallRun]]:
        for reader, entries in self._by_node():
            yield from self._calls_in(_calls_log(reader), reader, entries)

    def slices(self) -> Iterator[tuple[Entry, str, str, int, int]]:
        """What workers and threads did: trial, track, name, start and length."""
        redact = self.session.redact
        for reader, entries in self._by_node():
            lines = self._lines_of_calls_log(reader, _calls_log(reader), "timeline")
            for line in cast(Iterator[Timeline], lines):
                with contextlib.suppress(*MALFORMED):
                    for track, name, start, ns in line["slices"]:
                        if not self.session.span or _is_in_the_state(reader.node, (start + ns) / 1e9):
                            yield entries[line["trial"]], redact(str(track)), redact(str(name)), int(start), int(ns)

    def _gaps_in_calls(self, reader: NodeReader, entries: dict[int, Entry]) -> list[Gap]:
        log = _calls_log(reader)
        lost = sum(entry.trial.calls_kept for entry in entries.values())
        lost -= sum(len(run.ns) for _, run in self._calls_in(log, reader, entries))
        if self.session.span and log.path.is_file():
            lost = 0  # A report of calls may lie across a part's edge, so the two counts need not agree.
        if log.bad_lines or log.skipped_numbers:
            if lost > 0:
                return [Gap("calls", "damage", records=lost, file=log.path.name)]
            return [Gap("trace", "damage", file=log.path.name)]
        if lost > 0:
            cause = "cut_off" if log.path.is_file() else "missing"
            return [Gap("calls", cause, records=lost, file=log.path.name)]
        return []

    def _damage_in(self, log: LogReader, reader: NodeReader, end: int) -> list[Gap]:
        start, before = log.offset, b""
        gaps: list[Gap] = []
        for line in log.whole_lines(end):
            self._tell(reader, start, log.offset, end)
            if log.bad_lines:
                add_gap(gaps, Gap("rows", "damage", _time_of(before) or 0, _time_of(line), file=log.path.name))
            log.bad_lines, before = 0, line
        if log.bad_lines:
            add_gap(gaps, Gap("rows", "damage", _time_of(before) or 0, reader.node.t, file=log.path.name))
        return gaps

    def _gaps_behind_checkpoint(self, reader: NodeReader) -> list[Gap]:
        """Damage that came after a checkpoint was saved leaves the figures whole, and the single events not."""
        gaps = self._damage_in(_opened_at_the_part(reader.path, reader.node), reader, reader.skipped_bytes)
        for part in self.session.parts.get(reader.path.name, []):
            with contextlib.suppress(FileNotFoundError):  # The engine has just removed it.
                log = LogReader(part.path, waits_at_hole=Holes(reader.path).waits_at)
                gaps += self._damage_in(log, reader, part.path.stat().st_size)
        known = {gap.end_s for gap in reader.node.gaps}
        return [gap for gap in gaps if gap.end_s not in known and (gap.end_s or math.inf) > reader.node.since]

    def gaps(self) -> list[Gap]:
        """The session's gaps, and those that only its single events and calls have. It checks every line."""
        gaps = self.session.gaps()
        for reader, entries in self._by_node():
            gaps += self._gaps_behind_checkpoint(reader) + self._gaps_in_calls(reader, entries)
        return gaps


def _is_in_the_state(node: Node, t: float) -> bool:
    """Whether that moment lies in what was read of the session."""
    return t <= node.t and (t > node.since or not node.since)


def _opened_at_the_part(path: Path, node: Node) -> LogReader:
    """A reader of either log that begins a little before the part that was read, or else at the start."""
    if not (node.since and path.is_file()):
        return LogReader(path)
    return LogReader(path, _offset_before(path, node.since - _LONGEST_DELAY_S), number=None)


def _calls_log(reader: NodeReader) -> LogReader:
    return _opened_at_the_part(beside(reader.path, "calls"), reader.node)
