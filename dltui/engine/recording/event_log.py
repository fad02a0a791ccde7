"""Keeping the event log within its budget.

At first each event is written as it comes. When that would run ahead of the allowance, or the storage falls behind,
events are held and merged, and written as often as the allowance lets. Viewers then follow the recent parts.
"""

from __future__ import annotations

from pathlib import Path

from dltui.engine.recording.allowance import Allowance, fine_share, share_by
from dltui.engine.recording.merging import HeldEvents
from dltui.engine.recording.recent import RecentLog
from dltui.engine.recording.storage import Storage
from dltui.model.secrets import Redactor
from dltui.session import checkpoints, latest
from dltui.session.log import Line, LogWriter, frame
from dltui.session.state import Node

_FINEST_MERGE_S = 10
_RETRY_S = 2


class EventLog:
    def __init__(self, log: Path, redact: Redactor, storage: Storage, node: Node) -> None:
        """`node` is the state of all that has been appended."""
        self._log = log
        self._redact = redact
        self._storage = storage
        self._node = node
        self._writer = LogWriter(redact)
        self._allowance = Allowance()
        self._held: HeldEvents | None = None
        self._recent = RecentLog(log, redact, storage)
        self._merge_due = self._part_due = 0.0
        self._merged_bytes = 0
        """What the held events came to when they were last looked at."""
        self._next_checkpoint = checkpoints.EVERY_BYTES
        self._latest = latest.LatestStates(log, redact)
        self._latest_due: float = latest.EVERY_S

    @property
    def lacks_room(self) -> bool:
        """Whether new figures stay in memory, where no viewer sees them, although the storage answers."""
        return self._held is not None and not (self._recent.is_current or self._storage.is_behind)

    def append(self, line: Line) -> None:
        if self._held is None:
            self._writer.append(line)
        else:
            self._held.add(line)
            self._recent.append(line)

    def flush(self, now: float) -> None:
        self._flush(now)
        if now >= self._latest_due:
            self._latest_due = now + latest.EVERY_S
            self._save_latest()

    def _save_latest(self) -> None:
        """All that has been appended must have been flushed."""
        place = self._recent.place if self._held is not None else (self._log, self._writer.size, self._writer.lines)
        if place is None or self._storage.is_behind or not latest.is_worth_saving(self._node, self._storage.machines):
            return
        frozen, room = latest.freeze(self._node), self._storage.budget.checkpoints // 4
        self._storage.add(lambda: self._latest.save(*place, frozen, room), len(frozen))

    def _flush(self, now: float) -> None:
        if self._held is None:
            self._write()
            if self._left(now) > 0 and not self._storage.is_behind:
                return
            self._held = HeldEvents()
            self._merge_due = now + _FINEST_MERGE_S
            self._part_due = now
        if self._storage.is_behind:
            self._recent.interrupt()
            self._part_due = now
            return
        self._recent.flush()
        if self._has_room_for_single_events(now):
            self._stop_holding()
            return
        if now >= self._merge_due and self._left(now) >= self._merged_bytes:
            self._write_held_if_allowed(self._held, now)
        if self._recent.is_full or (not self._recent.is_current and now >= self._part_due):
            self._recent.begin_part(self._writer.size, self._held.lines())
            self._part_due = now + _RETRY_S
        self._recent.save_checkpoint_if_due(self._node)

    def close(self) -> None:
        """The last totals are written whatever the allowance."""
        if self._held is not None:
            self._recent.flush()
            self._next_checkpoint = 0  # it keeps the last minutes as they were measured
            self._stop_holding()
        self._write()
        self._save_latest()

    def _left(self, now: float) -> float:
        budget = self._storage.budget.events
        return self._allowance.left(budget, share_by(now, budget))

    def _has_room_for_single_events(self, now: float) -> bool:
        """The margin keeps the log from going back and forth between single events and merged ones."""
        budget = self._storage.budget.events
        margin = budget * fine_share(budget) / 2
        return self._left(now) > self._merged_bytes + margin

    def _write_held_if_allowed(self, held: HeldEvents, now: float) -> None:
        self._merge_due = now + _FINEST_MERGE_S
        self._merged_bytes = sum(len(frame(line)) for line in held.lines())
        if self._merged_bytes <= self._left(now):
            self._write_held(held)

    def _stop_holding(self) -> None:
        if self._held is not None:
            self._write_held(self._held)
        self._recent.remove()
        self._held = None

    def _write_held(self, held: HeldEvents) -> None:
        if not self._recent.is_current:  # a reader would take its parts for the newer
            self._recent.remove()
        for line in held.lines():
            self._writer.append(line)
        held.clear()
        self._write()

    def _write(self) -> None:
        data = self._writer.take()
        offset, number = self._writer.size, self._writer.lines
        self._allowance.spend(len(data), self._storage.budget.events)
        self._storage.add_events(data)
        if offset >= self._next_checkpoint:
            frozen = checkpoints.freeze(self._node)
            self._storage.add(lambda: checkpoints.save(self._log, offset, number, frozen, self._redact), len(frozen))
            self._next_checkpoint = offset + checkpoints.bytes_until_next(frozen)
