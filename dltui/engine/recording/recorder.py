"""The engine's clock, and the one way into the session's logs. No call here waits long for the storage."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from operator import sub
from pathlib import Path
from typing import Literal

from dltui.engine.recording.allowance import Allowance
from dltui.engine.recording.event_log import EventLog
from dltui.engine.recording.storage import Storage
from dltui.model import units
from dltui.model.secrets import Redactor
from dltui.protocol import events, records
from dltui.session import fold
from dltui.session.log import LogWriter, redacted
from dltui.session.state import Node, Trial

_MAX_KEPT_SLICES = 2_000_000
_SLICES_SHARE = 0.5
_USUAL_WRITE_S = 0.05
_HANGS_AFTER_S = 3


class Recorder:
    def __init__(self, log: Path, redact: Redactor, clock: Callable[[], int] = time.perf_counter_ns) -> None:
        self.node = Node()
        self.redact = redact
        self._folder, self._clock = log.parent, clock
        self._origin_ns = clock()
        self._storage = Storage(log)
        self._events = EventLog(log, redact, self._storage, self.node)
        self._calls, self._calls_allowance = LogWriter(redact), Allowance()
        self._slices = 0
        self._is_closed = False

    @property
    def problem(self) -> str | None:
        """Why nothing is being written. Storage that is only slow is no problem."""
        if error := self._storage.error:
            reason = error.strerror
        elif self._events.lacks_room:
            reason = os.strerror(errno.ENOSPC)
        else:
            return None
        return f"Cannot record to {self._folder}: {reason}. Free some space or set DLTUI_HOME."

    @property
    def alert(self) -> str | None:
        """What a viewer must be told, as it cannot learn it from a log that is not being written."""
        if (silent_s := self._storage.silent_s) >= _HANGS_AFTER_S:
            return f"Waiting for storage that has not answered for {units.clock(silent_s)}: {self._folder}"
        return self.problem

    def now(self) -> float:
        return self.seconds(self._clock())

    def seconds(self, ns: int) -> float:
        """A probe's clock reading as session time. All processes of one machine share that clock."""
        return round((ns - self._origin_ns) / 1e9, 4)

    def record(self, event: events.MachineEvent, t: float | None = None) -> None:
        self._write(event, t)

    def record_of_trial(self, trial: int, event: events.TrialEvent, t: float | None = None) -> None:
        self._write(event, t, trial=trial)

    def _write(self, event: events.Event, t: float | None, **whose: int) -> None:
        if t is None:
            t = self.now()
        line = redacted({"type": event["type"], "t": t, **whose, **event}, self.redact)
        fold.apply(self.node, line)
        self._events.append(line)

    def notice(self, text: str, error: bool = False) -> None:
        self.record({"type": "notice", "text": text, "error": error})

    def dashboard_notice(self, text: str) -> None:
        """Record a notice that points to a part of the dashboard. A printed summary leaves it out."""
        self.record({"type": "notice", "text": text, "error": False, "is_dashboard_hint": True})

    def gap(
        self, what: Literal["measurements", "output"], cause: events.GapCause, since: float, records: int | None = None
    ) -> None:
        """Something could not be recorded, from the session time `since` until now."""
        self.record({"type": "gap", "what": what, "cause": cause, "since": since, "records": records})

    def begin_trial(self, event: events.Trial) -> Trial:
        self.record({**event, "id": len(self.node.trials) + 1})
        return self.node.trials[-1]

    def keep_calls(self, trial: int, record: records.Calls) -> int:
        """Store single calls while there is room, and return how many."""
        kept = 0
        for first, starts, durations, samples in record["kept"]:
            if not self._has_room_for_calls():
                break
            gaps = list(map(sub, starts, [self._origin_ns, *starts]))
            self._keep(
                events.SingleCalls(
                    type="calls",
                    trial=trial,
                    warmup=record["warmup"],
                    first=first,
                    gaps=gaps,
                    ns=durations,
                    samples=samples,
                )
            )
            kept += len(starts)
        return kept

    def keep_slices(self, trial: int, slices: list[tuple[str, str, int, int]]) -> None:
        if self._slices < _MAX_KEPT_SLICES and self._has_room_for_calls(_SLICES_SHARE):
            self._slices += len(slices)
            own = [(track, name, start - self._origin_ns, ns) for track, name, start, ns in slices]
            self._keep(events.Timeline(type="timeline", trial=trial, slices=own))

    def _has_room_for_calls(self, up_to_share: float = 1.0) -> bool:
        return not self._storage.is_behind and self._calls_allowance.left(self._storage.budget.calls, up_to_share) > 0

    def _keep(self, line: events.SingleCalls | events.Timeline) -> None:
        before = self._calls.size
        self._calls.append(line)
        self._calls_allowance.spend(self._calls.size - before, self._storage.budget.calls)

    def flush(self) -> None:
        if self._is_closed:  # a tick may still come while the engine sends its last replies
            return
        was_idle = self._storage.is_idle
        self._storage.add_calls(self._calls.take())  # first, so that no reader finds calls counted that are not there
        self._events.flush(self.now())
        self._storage.start_round()
        if was_idle:  # whoever is answered next may look into the log at once
            self._storage.wait(_USUAL_WRITE_S)

    def close(self, patience_s: float = 5) -> None:
        """The writing goes on after `patience_s`, for as long as the process lives."""
        if not self._is_closed:
            self._is_closed = True
            self._storage.add_calls(self._calls.take())
            self._events.close()
            self._storage.start_round(is_last=True)
        self._storage.wait(patience_s)

    def wait_until_written(self) -> None:
        """Until what was flushed has been written, or has failed. Any thread may call it."""
        self._storage.wait()
