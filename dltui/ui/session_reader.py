"""The viewer's side of a session. The app calls it from worker threads; widgets never do."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dltui.analysis.job import Job
from dltui.engine.client import connection as client
from dltui.engine.client.job_tracker import JobTracker
from dltui.engine.client.supervisor import Supervisor
from dltui.model import units
from dltui.model.errors import UsageError
from dltui.protocol.commands import Command
from dltui.session.reading import Session
from dltui.session.store import new_folder
from dltui.ui.outlook import what_if
from dltui.ui.snapshot import Snapshot
from dltui.ui.snapshot_builder import Choices, SnapshotBuilder

_BEAT_S, _EAGER_BEAT_S, _CALM_BEAT_S = 0.5, 0.125, 2.0
_READ_PATIENCE_S = 0.3
_SILENT_S, _WATCHFUL_S = 6, 10
SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 30, 60, 600, 3600)


class Playhead:
    """Where a replay stands."""

    def __init__(self, end: float) -> None:
        self.end = self.t = end
        self.speed: float = 1
        self.playing = False

    def advance(self, seconds: float) -> None:
        if self.playing:
            self.seek(self.t + seconds * self.speed)
            self.playing = self.t < self.end

    def seek(self, t: float) -> None:
        self.t = min(max(t, 0), self.end)

    def toggle(self) -> None:
        self.playing = not self.playing
        if self.playing and self.t >= self.end:
            self.t = 0

    def change_speed(self, direction: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + direction, 0), len(SPEEDS) - 1)]


class SessionReader:
    def __init__(
        self, folder: Path, lease: client.Lease | None, replays: bool = False, supervisor: Supervisor | None = None
    ) -> None:
        self.folder = folder
        self.lease = lease
        self.job = JobTracker(folder, supervisor)
        self.choices = Choices()
        self.playhead: Playhead | None = None
        self._session = Session.load(folder) if replays else Session(folder)
        self._builder = SnapshotBuilder()
        self._woken = threading.Event()
        self._reading = threading.Lock()
        self._closed = False
        self._watchful_until = 0.0
        self._damage = self._session.damage()
        self._last_growth = 0, time.monotonic()
        if replays:
            self.playhead = Playhead(max(node.t for node in self._session.nodes))

    def wake(self) -> None:
        """The user has done something, whose effect may take a moment to be recorded."""
        self._watchful_until = time.monotonic() + _WATCHFUL_S
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        self.wake()

    def snapshots(self) -> Iterator[Snapshot]:
        while not self._closed:
            self._woken.clear()
            with self._reading:
                snapshot, caught_up = self.snapshot()
            yield snapshot
            focus, began = snapshot.focus, time.monotonic()
            starting = snapshot.running and snapshot.mode != "run" and not (focus and focus.row.estimate)
            young = snapshot.t - (snapshot.marks[-1][0] if snapshot.marks else 0) < 3
            is_in_use = began < self._watchful_until or self.choices.tab == "Workers"
            if is_in_use and self.lease:
                self.lease.nudge()
            nodes, is_stalled = self._session.nodes, focus and focus.is_stalled
            is_calm = nodes and all(node.is_calm for node in nodes) and not (self.playhead or is_in_use or is_stalled)
            usual_s = _CALM_BEAT_S if is_calm else _BEAT_S
            self._woken.wait(_EAGER_BEAT_S if not caught_up or (starting and young) else usual_s)
            if self.playhead:
                self.playhead.advance(time.monotonic() - began)

    def snapshot(self) -> tuple[Snapshot, bool]:
        """The session as it stands, and whether all of it has been read."""
        session, playhead = self._session, self.playhead
        alive = not playhead and (self.lease.poll() if self.lease else client.is_recording(self.folder))
        alert, caught_up = self.lease.problem if self.lease else None, True
        try:
            caught_up = session.read(
                playhead.t if playhead and playhead.t < playhead.end else math.inf, _READ_PATIENCE_S
            )
        except UsageError as error:
            alert = str(error)
        snapshot = self._builder.build(session, self.choices)
        snapshot = snapshot if playhead else self._with_command(snapshot)
        if playhead:
            alert = alert or next(iter(self._damage), None)
        elif not alive and caught_up and not session.closed:
            going_on = " The training goes on." if snapshot.command_runs_here else ""
            alert = alert or f"The engine has died, and nothing more is recorded.{going_on}"
        else:
            alert = alert or next(iter(session.damage(running=True)), None) or self._silence()
        running = alive and not session.closed
        return replace(snapshot, running=running, alert=alert, replay_end=playhead.end if playhead else None), caught_up

    def _with_command(self, snapshot: Snapshot) -> Snapshot:
        """The job's own process is asked, as the engine may be dead."""
        ending = self.job.ending()
        status = ending.status if ending and ending.status is not None else snapshot.exit_status
        ended = ending is not None or (snapshot.mode == "run" and self._session.closed)
        return replace(snapshot, exit_status=status, command_ended=ended, command_runs_here=self.job.runs_here)

    def _silence(self) -> str | None:
        read, now = sum(reader.offset for reader in self._session.readers), time.monotonic()
        if read != self._last_growth[0]:
            self._last_growth = read, now
        silent_s = now - self._last_growth[1]
        if silent_s < _SILENT_S or self._session.closed:
            return None
        return f"The engine has recorded nothing for {units.clock(silent_s)}, so these figures are old."

    def what_if(self, trial: int, text: str) -> list[str]:
        with self._reading:
            job = Job(self._session.entries())
            if trial > len(job.entries):  # a replay has gone back since
                raise UsageError("that trial has not begun yet")
            return what_if(job, job.entries[trial - 1], text)

    def send(self, command: Command) -> str:
        if self.lease is None:
            raise UsageError("this session does not run on this machine")
        try:
            return client.send(self.lease.address, command)
        finally:
            self.wake()

    def export(self, form: str) -> Path:
        from dltui.report.exports import export

        session = Session.load(self.folder)
        try:
            folder = new_folder(Path(f"dltui-{self.folder.name}"))
        except OSError as error:
            raise UsageError(f"cannot export to the working directory: {error.strerror}") from None
        try:
            export(session, folder, form)
        except UsageError:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if nothing was written
            raise
        return folder
