"""Reading a session: whole, as it grows, or up to a moment."""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.model.units import clock
from dltui.session import checkpoints, latest
from dltui.session.engines import full_disk_mark, is_being_written
from dltui.session.fold import MALFORMED
from dltui.session.gaps import Gap
from dltui.session.node_reader import NodeReader
from dltui.session.parts import begin_part
from dltui.session.recent import Part, parts_by_log
from dltui.session.starts import starts_of
from dltui.session.state import Node, Trial
from dltui.session.store import event_logs

_OF_A_MACHINE = re.compile(r"(?:events|calls)-(\d{3})\.log")
_PROGRESS_EVERY_S = 0.5
_FEW_LOGS = 2
_LOST_AFTER_S = 8  # An engine writes at least every two seconds.


@dataclass(frozen=True)
class Entry:
    """A trial, its machine's state, and its number in the whole session."""

    number: int
    trial: Trial
    node: Node
    lacks_peers: bool = False
    """Whether much is missing of the job's other ranks, which this one may wait for."""
    whole: Entry | None = None
    """If only a part of the session was read: this trial with all of it."""
    start: int = 1
    """Which start of the job it belongs to. A job that is requeued has several."""
    is_lost: bool = False
    """Whether its machine's records have stopped, while those of the job's others went on."""


def of_last_start(entries: Iterable[Entry]) -> list[Entry]:
    entries = list(entries)
    last = max((each.start for each in entries), default=1)
    return [each for each in entries if each.start == last]


class Session:
    def __init__(self, folder: Path, last_start_only: bool = False, spares_charts: bool = False) -> None:
        """With `last_start_only`, it is as if the logs of the job's earlier starts were not there.

        With `spares_charts`, several machines have charts only once `keep_charts_of` has asked for them.
        """
        self.folder = folder
        self.readers: list[NodeReader] = []
        self.starts = 1
        """How often the job has started, as of the last `read`."""
        self._last_start_only = last_start_only
        self._spares_charts = spares_charts
        self._all_readers: list[NodeReader] = []
        self._unread_logs: set[Path] = set()
        self._start_of: dict[NodeReader, int] = {}
        self.redact = Redactor()
        self.parts: dict[str, list[Part]] = {}
        """The recent parts of each event log, by its name."""
        self.span: tuple[float, float] | None = None
        """The start and the end of what its figures cover, if that is only a part of it."""
        self._whole: Session | None = None
        self._lost_logs: list[str] = []
        self._full_disks: set[str] = set()
        """The logs that their engine could not finish for want of space."""

    @classmethod
    def load(
        cls, folder: Path, on_progress: Callable[[float], object] | None = None, part: tuple[float, float] | None = None
    ) -> Session:
        """Read all that has been written. If that takes long, `on_progress` is told what share has been read.

        With `part`, the figures are only those between these two times. They count from the first machine's start.
        """
        session = cls(folder)
        session._read_until(part[0] if part else math.inf, on_progress)
        if not session.readers:
            raise UsageError(f"{folder} has been removed")
        if not session.nodes:
            raise UsageError(f"{folder} holds nothing that can be read: its log is empty or damaged throughout")
        if part:
            session._read_part(*part, on_progress)
        return session

    def anew(self) -> Session:
        """One with the same logs that has read nothing yet, for going back in time."""
        other = Session(self.folder, spares_charts=self._spares_charts)
        other.redact = self.redact
        other._unread_logs = {reader.path for reader in self._all_readers if reader not in self.readers}
        return other

    def keep_charts_of(self, shown: Node) -> None:
        """Of a job with many ranks, the other machines' are dropped. The next readings bring what is lacking."""
        if not self._spares_charts or len(self._all_readers) < 2:
            return
        are_few = sum(len(node.ranks) for node in self.nodes) <= latest.MOST_CHARTED
        for reader in self._all_readers:
            reader.want_charts(reader.node is shown or (are_few and reader in self.readers))

    @property
    def lacks_charts(self) -> bool:
        return any(reader.lacks_charts for reader in self.readers)

    def _read_until(self, until: float, on_progress: Callable[[float], object] | None) -> None:
        while not self.read(until, _PROGRESS_EVERY_S):
            if on_progress:
                on_progress(self.share_read)

    def _read_part(self, since: float, until: float, on_progress: Callable[[float], object] | None) -> None:
        self.span = since, until
        for reader in self.readers:
            reader.shift_s = (self.nodes[0].started - reader.node.started) if reader.node.started else 0
            reader.read(self.parts.get(reader.path.name, []), since + reader.shift_s)
            if since + reader.shift_s > 0:
                begin_part(reader.node, since + reader.shift_s)
                reader.leave_checkpoints()
        self._read_until(until, on_progress)
        if all(node.t <= node.since for node in self.nodes):
            last = clock(self.nodes[0].t)
            raise UsageError(f"that part of {self.folder.name} has no reading. The last before it is at {last}")
        if self.nodes[0].mode == "run":  # Only what came before and after tells what was an incident.
            self._whole = Session.load(self.folder, on_progress)

    def read(self, until: float = math.inf, patience_s: float = math.inf) -> bool:
        """Catch up with the logs. Returns whether that was done within `patience_s`."""
        try:
            while True:
                self._list_files()
                is_done = self._read_each(until, patience_s)
                self._tell_starts_apart()
                if is_done or patience_s < math.inf:
                    return is_done
        except OSError as error:
            raise UsageError(f"cannot read {error.filename or self.folder}: {error.strerror}") from None

    def _read_each(self, until: float, patience_s: float) -> bool:
        """Those that were behind at the last reading share the time that the others leave."""
        deadline, done = time.monotonic() + patience_s, list[bool]()
        for reader in sorted(self._all_readers, key=lambda each: not each.is_at_end):
            now = time.monotonic()
            own_s = max(deadline - now, patience_s / 2) / (len(self._all_readers) - len(done))
            done.append(reader.read(self.parts.get(reader.path.name, []), until + reader.shift_s, now + own_s))
        for reader in self.readers:
            if all(done) and reader.lacks_charts:
                reader.read_charts(self.parts.get(reader.path.name, []), until + reader.shift_s, deadline)
        return all(done)

    def _tell_starts_apart(self) -> None:
        begun = [reader for reader in self._all_readers if reader.node.mode]
        self._start_of = dict(zip(begun, starts_of([reader.node for reader in begun]), strict=True))
        self.starts = max(self._start_of.values(), default=1)
        self.readers = list(self._all_readers)
        if self._last_start_only:
            self.readers = [each for each in self.readers if self._start_of.get(each, self.starts) == self.starts]

    def _lost_readers(self) -> set[NodeReader]:
        """Clocks may disagree, so the storage must bear out that such a log has stopped."""
        lost = set()
        for start in set(self._start_of.values()):
            peers = [reader for reader, its in self._start_of.items() if its == start]
            last_moment = max(each.node.last_moment for each in peers)
            last_written = max(each.written for each in peers)
            for reader in peers:
                node = reader.node
                if node.closed or node.lost_its_header or not reader.is_at_end:
                    continue
                if last_moment - node.last_moment <= _LOST_AFTER_S:
                    continue
                if last_written - reader.written > _LOST_AFTER_S or not is_being_written(reader.path):
                    lost.add(reader)
        return lost

    def _list_files(self) -> None:
        logs, known = event_logs(self.folder), {reader.path for reader in self._all_readers} | self._unread_logs
        needs_charts = not (self._spares_charts and len(logs) > _FEW_LOGS)
        self._all_readers += [NodeReader(path, self.redact, needs_charts) for path in logs if path not in known]
        names = set(os.listdir(self.folder) if logs else ())
        self.parts = parts_by_log(self.folder, names)
        self._full_disks = {log.name for log in logs if full_disk_mark(log).name in names}
        # Machines take their numbers from 0 up.
        last = max((int(found[1]) for found in map(_OF_A_MACHINE.fullmatch, names) if found), default=-1)
        self._lost_logs = sorted({f"events-{number:03}.log" for number in range(last + 1)} - names)

    def redact_again(self) -> None:
        """A later line may have shown that a value in an earlier one is a secret."""
        for reader in self.readers:
            try:
                reader.node = checkpoints.thaw(json.loads(checkpoints.freeze(reader.node)), self.redact)
            except MALFORMED as error:
                raise self.malformed(error) from error

    def malformed(self, error: Exception) -> UsageError:
        return UsageError(f"{self.folder} holds a record that is not as the format says: {error!r}")

    @property
    def nodes(self) -> list[Node]:
        return [reader.node for reader in self.readers if reader.node.mode]

    @property
    def last_start(self) -> list[Node]:
        """The nodes of the job's last start. What the others say of the job no longer holds."""
        return [reader.node for reader, start in self._start_of.items() if start == self.starts]

    @property
    def closed(self) -> bool:
        """Whether the job's last start has ended on every machine."""
        return bool(self.last_start) and all(node.closed for node in self.last_start)

    @property
    def share_read(self) -> float:
        """How much of the logs has been read, as of the last `read`."""
        size = sum(reader.size for reader in self.readers)
        if not size:
            return 1.0
        return min(1.0, sum(reader.log_offset for reader in self.readers) / size)

    def entries(self) -> list[Entry]:
        lost, entries = self._lost_readers(), list[Entry]()
        wholes = {(each.node.started, each.trial.id): each for each in self._whole.entries()} if self._whole else {}
        in_doubt = {start: self._loaders_in_doubt(start) for start in set(self._start_of.values())}
        for reader in self.readers:
            node, start = reader.node, self._start_of.get(reader, self.starts)
            for trial in node.trials:
                lacks_peers = node.mode == "run" and trial.loader in in_doubt[start]
                whole = wholes.get((node.started, trial.id))
                entries.append(Entry(len(entries) + 1, trial, node, lacks_peers, whole, start, reader in lost))
        return entries

    def _loaders_in_doubt(self, start: int) -> set[str]:
        """Those of which much is missing on some rank. If a whole rank or machine is, that is all of them."""
        nodes = [reader.node for reader, its in self._start_of.items() if its == start]
        lacks_a_machine = bool(self._lost_logs) or any(r.ends_in_damage and not r.node.mode for r in self.readers)
        newest = {trial.loader_key: trial for node in nodes if node.gaps for trial in node.trials}
        if lacks_a_machine or any(trial.lost_its_start for trial in newest.values()):
            return {trial.loader for node in nodes for trial in node.trials}
        return {trial.loader for trial in newest.values() if trial.is_in_doubt}

    def gaps(self, running: bool | None = None) -> list[Gap]:
        """What is missing, with trials by their number in the whole session.

        A log that is still being written is not cut off. Without `running`, the session's files are asked about that.
        """
        found = [Gap("measurements", "missing", file=name) for name in self._lost_logs]
        before, lost = 0, self._lost_readers()
        for reader in self.readers:
            own = list(reader.node.gaps)
            was_replaced = self._start_of.get(reader, self.starts) < self.starts
            if reader in lost:
                own.append(replace(_cut_off(reader, self._full_disks), lost_host=reader.node.machine.host))
            elif _is_cut_off(reader, False if was_replaced else running) and not (self.span and reader.has_more):
                own.append(_cut_off(reader, self._full_disks))
            for gap in own:
                numbers = [before + number for number in gap.trials]
                found.append(replace(gap, trials=numbers, file=gap.file or reader.path.name))
            before += len(reader.node.trials)
        return found


def _is_cut_off(reader: NodeReader, running: bool | None) -> bool:
    if reader.node.closed:
        return False
    if running is None:
        return not (reader.holes.is_waiting or is_being_written(reader.path))
    return not running


def _cut_off(reader: NodeReader, full_disks: set[str]) -> Gap:
    cause = "cut_off"
    if reader.ends_in_damage:
        cause = "damage"
    elif reader.path.name in full_disks:
        cause = "disk_full"
    under_way = [trial.id for trial in reader.node.trials if not trial.is_over]
    return Gap("measurements", cause, reader.node.t, trials=under_way)
