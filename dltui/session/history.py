"""A session's single events and calls, streamed from disk for the exports."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from dltui.model.events import Event
from dltui.session.fold import MALFORMED
from dltui.session.log import LogReader
from dltui.session.reading import Entry, NodeReader, Session
from dltui.session.state import Node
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


def events_of(session: Session, *kinds: str) -> Iterator[tuple[Entry | None, Event]]:
    """Events of these types, with the trial of each, as far as the session has been read."""
    for reader, entries in _by_node(session):
        for event in LogReader(reader.path).read(kinds, reader.offset):
            yield entries.get(event.get("trial", 0)), event


def replayed(session: Session, node: Node, trial: int) -> Iterator[Node]:
    """A node's state after each event, from the beginning of one of its trials."""
    reader = next(reader for reader in session.readers if reader.node is node)
    again = NodeReader(reader.path)
    again.read(node.trials[trial - 1].began - 1e-3)
    for _ in again.events():
        if again.offset > reader.offset:
            return
        if len(again.node.trials) >= trial:
            yield again.node


def calls_of(session: Session) -> Iterator[tuple[Entry, CallRun]]:
    for reader, entries in _by_node(session):
        path = beside(reader.path, "calls")
        left = {number: entry.trial.calls_kept for number, entry in entries.items()}
        for line in LogReader(path).read(["calls"]) if path.is_file() else ():
            try:
                # A running session has gone on since it was read; its calls are cut to match the summary.
                kept = min(left.get(line["trial"], 0), *(len(line[name]) for name in ("gaps", "ns", "samples")))
                gaps, ns, samples = (list(map(int, line[name][:kept])) for name in ("gaps", "ns", "samples"))
                run = CallRun(bool(line["warmup"]), int(line["first"]), list(accumulate(gaps)), ns, samples)
            except MALFORMED:
                break
            if kept:
                left[line["trial"]] -= kept
                yield entries[line["trial"]], run


def timeline_of(session: Session) -> Iterator[tuple[Entry, str, str, int, int]]:
    """What workers and threads did: trial, track, name, start and length."""
    for reader, entries in _by_node(session):
        path = beside(reader.path, "calls")
        with contextlib.suppress(*MALFORMED):
            for line in LogReader(path).read(["timeline"]) if path.is_file() else ():
                for track, name, start, ns in line["slices"]:
                    yield entries[line["trial"]], str(track), str(name), int(start), int(ns)
