"""Reading a session: whole, as it grows, or up to a moment."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dltui.model.errors import UsageError
from dltui.session import checkpoints, fold
from dltui.session.gaps import Gap
from dltui.session.log import Line, LogReader
from dltui.session.state import Node, Trial
from dltui.session.store import event_logs


class NodeReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._rewind()

    def _rewind(self) -> None:
        self.node = Node()
        self._log = LogReader(self.path)
        self._ahead: Line | None = None
        self.offset = 0
        """The end of the last event that is in the state."""

    @property
    def damaged(self) -> bool:
        return self._log.damaged

    @property
    def torn(self) -> bool:
        return self._log.torn

    def events(self, until: float = math.inf) -> Iterator[Line]:
        """Fold what has not been read yet, yielding each event once it is in the state."""
        ahead, self._ahead = self._ahead, None
        for source in ([ahead] if ahead else [], self._log.read()):
            for event in source:
                try:
                    if event["t"] > until and self.node.mode:
                        self._ahead = event
                        return
                    fold.apply(self.node, event)
                except fold.NewerFormat:
                    raise
                except fold.MALFORMED:
                    self._log.damaged = True
                    return
                self.offset = self._log.offset
                yield event

    def read(self, until: float = math.inf, deadline: float = math.inf) -> bool:
        """Whether it got there before the deadline."""
        if until < self.node.t:
            self._rewind()
        self.size = self.path.stat().st_size
        far = self.size - self._log.offset > checkpoints.EVERY_BYTES and until - self.node.t > 30
        if far and not self.damaged and (saved := checkpoints.load(self.path, until, self._log.offset)):
            self._rewind()
            self.offset, self.node = saved
            self._log.offset = self.offset
        return all(time.monotonic() < deadline for _ in self.events(until))


@dataclass(frozen=True)
class Entry:
    """A trial, its machine's state, and its number in the whole session."""

    number: int
    trial: Trial
    node: Node


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.readers: list[NodeReader] = []

    @classmethod
    def load(cls, folder: Path) -> Session:
        """As far as it has been written."""
        session = cls(folder)
        session.read()
        if not session.readers:
            raise UsageError(f"{folder} has been removed")
        if not session.nodes:
            raise UsageError(f"{folder} holds nothing that can be read: its log is empty or damaged at the start")
        return session

    def read(self, until: float = math.inf, patience_s: float = math.inf) -> bool:
        """Catch up with the logs. Returns whether that was done within `patience_s`."""
        known = {reader.path for reader in self.readers}
        try:
            self.readers += [NodeReader(path) for path in event_logs(self.folder) if path not in known]
            share = patience_s / max(1, len(self.readers))
            done = [reader.read(until, time.monotonic() + share) for reader in self.readers]
        except OSError as error:
            raise UsageError(f"cannot read {error.filename or self.folder}: {error.strerror}") from None
        return all(done)

    @property
    def nodes(self) -> list[Node]:
        return [reader.node for reader in self.readers if reader.node.mode]

    @property
    def closed(self) -> bool:
        return bool(self.nodes) and all(node.closed for node in self.nodes)

    def entries(self) -> list[Entry]:
        pairs = ((trial, node) for node in self.nodes for trial in node.trials)
        return [Entry(number, trial, node) for number, (trial, node) in enumerate(pairs, 1)]

    @property
    def share_read(self) -> float:
        """How much of the logs has been read, as of the last `read`."""
        size = sum(reader.size for reader in self.readers)
        return min(1.0, sum(reader.offset for reader in self.readers) / size) if size else 1.0

    def gaps(self, running: bool = False) -> list[Gap]:
        return [gap for node in self.nodes for gap in node.gaps]

    def damage(self, running: bool = False) -> list[str]:
        """What the user should know about the logs. While an engine runs, a torn line is only half written."""
        notes = [str(gap) for gap in self.gaps(running)]
        for reader in self.readers:
            if reader.damaged:
                notes.append(f"{reader.path.name} is damaged after {reader.node.t:.1f} s; it was read up to there.")
            elif not running and (reader.torn or not reader.node.closed):
                notes.append(f"The recording was cut off after {reader.node.t:.1f} s; it was read up to there.")
        return notes
