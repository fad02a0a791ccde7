"""A session's single events and calls, streamed from disk for the exports."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import cast

from dltui.protocol import events
from dltui.session.fold import MALFORMED
from dltui.session.gaps import Gap, add_gap
from dltui.session.log import Line, LogReader, unframe
from dltui.session.node_reader import NodeReader, without_secrets
from dltui.session.reading import Entry, Session
from dltui.session.recent import parts_by_log
from dltui.session.state import Node, Trial
from dltui.session.store import beside


@dataclass(frozen=True)
class CallRun:
    """Successive calls. Starts are nanoseconds of session time."""

    warmup: bool
    first: int
    starts: list[int]
    ns: list[int]
    samples: list[int]


def _by_node(session: Session) -> Iterator[tuple[NodeReader, dict[int, Entry]]]:
    entries = session.entries()
    for reader in session.readers:
        yield reader, {entry.trial.id: entry for entry in entries if entry.node is reader.node}


def _recent_lines(reader: NodeReader, kinds: tuple[str, ...]) -> tuple[int, list[tuple[Line, LogReader]]]:
    """The offset at which to leave the event log, and the lines that follow, which a running engine soon removes."""
    folder = reader.path.parent
    while parts := parts_by_log(folder, os.listdir(folder)).get(reader.path.name):
        sources = [LogReader(parts[0].path), *(LogReader(part.path, part.merged_bytes, None) for part in parts[1:])]
        with contextlib.suppress(FileNotFoundError):
            return parts[0].offset, [(line, source) for source in sources for line in source.read(kinds)]
    return reader.path.stat().st_size, []


def _lines_read_by(reader: NodeReader, kinds: tuple[str, ...] = ()) -> Iterator[tuple[Line, LogReader]]:
    """The lines that are in a reader's state once more, each with its source."""
    offset = reader.log_offset
    recent: list[tuple[Line, LogReader]] = []
    if reader.part:
        offset, recent = _recent_lines(reader, kinds)
    log = LogReader(reader.path)
    for lines in (((line, log) for line in log.read(kinds, offset)), recent):
        for line, source in lines:
            if isinstance(line.get("t"), (int, float)) and line["t"] <= reader.node.t:
                yield line, source


def events_of(session: Session, *kinds: str) -> Iterator[tuple[Entry | None, float, events.Event]]:
    """Events of these types, with the trial and the time of each, as far as the session has been read."""
    for reader, entries in _by_node(session):
        for line, _ in _lines_read_by(reader, kinds):
            entry = entries.get(line.get("trial", 0))
            if entry or "trial" not in line:
                yield entry, line["t"], cast(events.Event, without_secrets(line, session.redact))


def replayed(session: Session, node: Node) -> Iterator[tuple[Node, Trial | None]]:
    """A node's state after each event, with the trial that the event is about."""
    reader = next(reader for reader in session.readers if reader.node is node)
    again = NodeReader(reader.path, session.redact)
    for line, source in _lines_read_by(reader):
        try:
            again.apply(line, source)
        except MALFORMED:
            source.bad_lines += 1
            continue
        if len(again.node.trials) > len(node.trials):
            return
        trial = None
        if "trial" in line:
            trial = again.node.trials[line["trial"] - 1]
        yield again.node, trial


def _calls_log(reader: NodeReader) -> LogReader:
    return LogReader(beside(reader.path, "calls"))


def _lines_of(log: LogReader, *kinds: str) -> Iterator[Line]:
    if log.path.is_file():
        yield from log.read(kinds)


def _calls_in(log: LogReader, reader: NodeReader, entries: dict[int, Entry]) -> Iterator[tuple[Entry, CallRun]]:
    left = {number: entry.trial.calls_kept for number, entry in entries.items()}
    # A gap in the event log may have held the counts of calls that this log still has.
    uncounted = {number for gap in reader.node.gaps for number in gap.trials}
    for line in cast(Iterator[events.SingleCalls], _lines_of(log)):
        try:
            if line["type"] != "calls":
                continue
            columns = line["gaps"], line["ns"], line["samples"]
            kept = min(map(len, columns))
            if line["trial"] not in uncounted:
                # A running session has gone on since it was read; its calls are cut to match the summary.
                kept = min(kept, left.get(line["trial"], 0))
            gaps, ns, samples = (list(map(int, column[:kept])) for column in columns)
            run = CallRun(bool(line["warmup"]), int(line["first"]), list(accumulate(gaps)), ns, samples)
        except MALFORMED:
            log.bad_lines += 1
            continue
        if kept:
            left[line["trial"]] -= kept
            yield entries[line["trial"]], run


def calls_of(session: Session) -> Iterator[tuple[Entry, CallRun]]:
    for reader, entries in _by_node(session):
        yield from _calls_in(_calls_log(reader), reader, entries)


def timeline_of(session: Session) -> Iterator[tuple[Entry, str, str, int, int]]:
    """What workers and threads did: trial, track, name, start and length."""
    redact = session.redact
    for reader, entries in _by_node(session):
        for line in cast(Iterator[events.Timeline], _lines_of(_calls_log(reader), "timeline")):
            with contextlib.suppress(*MALFORMED):
                for track, name, start, ns in line["slices"]:
                    yield entries[line["trial"]], redact(str(track)), redact(str(name)), int(start), int(ns)


def _gaps_in_calls(reader: NodeReader, entries: dict[int, Entry]) -> list[Gap]:
    log = _calls_log(reader)
    lost = sum(entry.trial.calls_kept for entry in entries.values())
    lost -= sum(len(run.ns) for _, run in _calls_in(log, reader, entries))
    if log.bad_lines or log.skipped_numbers:
        if lost > 0:
            return [Gap("calls", "damage", records=lost, file=log.path.name)]
        return [Gap("trace", "damage", file=log.path.name)]
    if lost > 0:
        cause = "cut_off" if log.path.is_file() else "missing"
        return [Gap("calls", cause, records=lost, file=log.path.name)]
    return []


def _time_of(line: bytes) -> float | None:
    t = (unframe(line) or {}).get("t")
    if isinstance(t, (int, float)):
        return t
    return None


def _gaps_behind_checkpoint(reader: NodeReader) -> list[Gap]:
    """Damage that came after a checkpoint was saved leaves the figures whole, and the single events not."""
    log, before = LogReader(reader.path), b""
    gaps: list[Gap] = []
    for line in log.whole_lines(reader.skipped_bytes):
        if log.bad_lines:
            add_gap(gaps, Gap("rows", "damage", _time_of(before) or 0, _time_of(line), file=reader.path.name))
        log.bad_lines, before = 0, line
    if log.bad_lines:
        add_gap(gaps, Gap("rows", "damage", _time_of(before) or 0, reader.node.t, file=reader.path.name))
    known = {gap.end_s for gap in reader.node.gaps}
    return [gap for gap in gaps if gap.end_s not in known]


def all_gaps(session: Session) -> list[Gap]:
    """The session's gaps, and those that only its single events and calls have. It reads every log whole."""
    gaps = session.gaps()
    for reader, entries in _by_node(session):
        gaps += _gaps_behind_checkpoint(reader) + _gaps_in_calls(reader, entries)
    return gaps
