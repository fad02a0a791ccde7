"""The engine's clock, and the one way into the session log."""

from __future__ import annotations

import errno
import os
import threading
import time
from operator import sub
from pathlib import Path
from typing import Literal

from dltui.model.secrets import Redactor
from dltui.protocol import events, records
from dltui.session import checkpoints, fold
from dltui.session.log import LogWriter
from dltui.session.state import Node, Trial
from dltui.session.store import beside

MAX_KEPT_CALLS = 20_000_000
_MAX_KEPT_SLICES = 2_000_000
_MAX_BACKLOG_BYTES = 16 << 20
_ROOM_LEFT_BYTES = 256 << 20
_SYNC_EVERY_S = 1.0


class Recorder:
    def __init__(self, log: Path, redact: Redactor, leaves_room: bool = False) -> None:
        """With `leaves_room` it stops short of filling the disk, which a job may need for its output."""
        self.node = Node()
        self.redact = redact
        self.problem: str | None = None
        """Why nothing is being written."""
        self._log = log
        self._origin_ns = time.perf_counter_ns()
        self._events = LogWriter(log)
        self._calls = LogWriter(beside(log, "calls"))
        self._kept = self._slices = 0
        self._next_checkpoint = checkpoints.EVERY_BYTES
        self._dropped, self._is_closed = 0, False
        self._leaves_room = leaves_room
        self._syncing: threading.Thread | None = None
        self._sync_due = 0.0

    def now(self) -> float:
        return self.seconds(time.perf_counter_ns())

    def seconds(self, ns: int) -> float:
        """A probe's clock reading as session time. All processes of one machine share that clock."""
        return round((ns - self._origin_ns) / 1e9, 4)

    def record(self, event: events.MachineEvent, t: float | None = None) -> None:
        self._write(event, {"t": self.now() if t is None else t})

    def record_of_trial(self, trial: int, event: events.TrialEvent, t: float | None = None) -> None:
        self._write(event, {"t": self.now() if t is None else t, "trial": trial})

    def _write(self, event: events.Event, stamp: dict[str, float]) -> None:
        line = {"type": None, **stamp, **self.redact.everything_in(event)} | {"type": event["type"]}
        fold.apply(self.node, line)
        # While the disk is full, measurements are dropped. Events that later ones refer to are kept.
        if self._events.backlog > _MAX_BACKLOG_BYTES and event["type"] not in ("trial", "end", "closed"):
            self._dropped += 1
        else:
            self._events.append(line)

    def notice(self, text: str, error: bool = False) -> None:
        self.record({"type": "notice", "text": text, "error": error})

    def gap(
        self, what: Literal["measurements", "output"], cause: events.GapCause, since: float, records: int | None = None
    ) -> None:
        """Something could not be recorded, from the session time `since` until now."""
        self.record({"type": "gap", "what": what, "cause": cause, "since": since, "records": records})

    @property
    def alert(self) -> str | None:
        """What a viewer must be told, as it cannot learn it from a log that is not being written."""
        return self.problem

    def begin_trial(self, event: events.Trial) -> Trial:
        self.record(event)
        return self.node.trials[-1]

    def keep_calls(self, trial: int, record: records.Calls) -> int:
        """Store single calls, and return how many."""
        kept = 0
        for first, starts, durations, samples in record["kept"]:
            if self._kept + kept >= MAX_KEPT_CALLS or self._calls.backlog > _MAX_BACKLOG_BYTES:
                break
            line: events.SingleCalls = {
                "type": "calls",
                "trial": trial,
                "warmup": record["warmup"],
                "first": first,
                "gaps": list(map(sub, starts, [self._origin_ns, *starts])),
                "ns": durations,
                "samples": samples,
            }
            self._calls.append(line)
            kept += len(starts)
        self._kept += kept
        return kept

    def keep_slices(self, trial: int, slices: list[tuple[str, str, int, int]]) -> None:
        if self._slices < _MAX_KEPT_SLICES and self._calls.backlog < _MAX_BACKLOG_BYTES:
            self._slices += len(slices)
            redact = self.redact
            own = [(redact(track), redact(name), start - self._origin_ns, ns) for track, name, start, ns in slices]
            self._calls.append(events.Timeline(type="timeline", trial=trial, slices=own))

    def _check_room(self) -> None:
        if self._leaves_room and self._events.written:
            disk = os.fstatvfs(self._events.descriptor)
            if disk.f_bavail * disk.f_frsize < min(_ROOM_LEFT_BYTES, disk.f_blocks * disk.f_frsize // 20):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _sync(self) -> None:
        for log in (self._calls, self._events):
            log.sync()

    def _sync_in_background(self) -> None:
        """An NFS client keeps appends to itself until they are synced. That may block, so a thread does it."""
        if time.monotonic() >= self._sync_due and not (self._syncing and self._syncing.is_alive()):
            self._sync_due = time.monotonic() + _SYNC_EVERY_S
            self._syncing = threading.Thread(target=self._sync, daemon=True)
            self._syncing.start()

    def flush(self) -> None:
        if self._is_closed:  # a tick may still come while the engine sends its last replies
            return
        try:
            self._check_room()
            self._calls.flush()  # first, so that a reader never finds calls counted that are not there yet
            self._events.flush()
        except OSError as error:
            self.problem = f"Cannot record to {self._log.parent}: {error.strerror}. Free some space or set DLTUI_HOME."
            return
        self.problem = None
        self._sync_in_background()
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            self.notice(f"{dropped:,} records were lost while the disk was full.", error=True)
        elif self._events.written >= self._next_checkpoint:
            size = checkpoints.save(self._log, self._events.written, self.node)
            self._next_checkpoint = self._events.written + max(checkpoints.EVERY_BYTES, 4 * size)

    def close(self) -> None:
        self._leaves_room = False  # the job has ended
        self.flush()
        self._is_closed = True
        if self._syncing:
            self._syncing.join(_SYNC_EVERY_S)
        self._events.close()
        self._calls.close()
