"""A session's single events and calls, streamed from disk for the exports."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import cast

from dltui.protocol import events
from dltui.session.fold import MALFORMED
from dltui.session.log import Line, LogReader, SalvagingReader
from dltui.session.reading import Entry, NodeReader, Session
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


def events_of(session: Session, *kinds: str) -> Iterator[tuple[Entry | None, float, events.Event]]:
    """Events of these types, with the trial and the time of each, as far as the session has been read."""
    for reader, entries in _by_node(session):
        for event in LogReader(reader.path).read(kinds, reader.offset):
            yield entries.get(event.get("trial", 0)), event["t"], cast(events.Event, event)


def replayed(session: Session, node: Node) -> Iterator[tuple[Node, Trial | None]]:
    """A node's state after each event, with the trial that the event is about."""
    reader = next(reader for reader in session.readers if reader.node is node)
    again = NodeReader(reader.path)
    for event in again.events():
        if again.offset > reader.offset:
            return
        yield again.node, again.node.trials[event["trial"] - 1] if "trial" in event else None


def _lines_of(log: SalvagingReader, kind: str) -> Iterator[Line]:
    return log.read(kind) if log.path.is_file() else iter(())


def _calls_in(log: SalvagingReader, entries: dict[int, Entry]) -> Iterator[tuple[Entry, CallRun]]:
    left = {number: entry.trial.calls_kept for number, entry in entries.items()}
    for line in cast(Iterator[events.SingleCalls], _lines_of(log, "calls")):
        try:
            columns = line["gaps"], line["ns"], line["samples"]
            # A running session has gone on since it was read; its calls are cut to match the summary.
            kept = min(left.get(line["trial"], 0), *map(len, columns))
            gaps, ns, samples = (list(map(int, column[:kept])) for column in columns)
            run = CallRun(bool(line["warmup"]), int(line["first"]), list(accumulate(gaps)), ns, samples)
        except MALFORMED:
            log.damaged_lines += 1
            continue
        if kept:
            left[line["trial"]] -= kept
            yield entries[line["trial"]], run


def calls_of(session: Session) -> Iterator[tuple[Entry, CallRun]]:
    for reader, entries in _by_node(session):
        yield from _calls_in(SalvagingReader(beside(reader.path, "calls")), entries)


def damage_to_calls(session: Session) -> list[str]:
    """What the user should know about the logs of single calls. It reads them whole."""
    notes = []
    for reader, entries in _by_node(session):
        log, kept = SalvagingReader(beside(reader.path, "calls")), sum(e.trial.calls_kept for e in entries.values())
        lost = kept - sum(len(run.ns) for _, run in _calls_in(log, entries))
        if lost or log.damaged_lines:
            state = "missing" if not log.path.is_file() else "damaged" if log.damaged_lines else "cut off"
            loss = (
                f"{lost:,} of its {kept:,} single calls are lost. The rest were read, "
                "and the counts and percentiles cover them all."
                if lost
                else "a part of the trace is lost. Every single call was read."
            )
            notes.append(f"{log.path.name} is {state}: {loss}")
    return notes


def timeline_of(session: Session) -> Iterator[tuple[Entry, str, str, int, int]]:
    """What workers and threads did: trial, track, name, start and length."""
    for reader, entries in _by_node(session):
        lines = _lines_of(SalvagingReader(beside(reader.path, "calls")), "timeline")
        for line in cast(Iterator[events.Timeline], lines):
            with contextlib.suppress(*MALFORMED):
                for track, name, start, ns in line["slices"]:
                    yield entries[line["trial"]], str(track), str(name), int(start), int(ns)
