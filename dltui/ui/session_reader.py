"""The viewer's side of a session. The app calls it from worker threads; widgets never do."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import replace
from pathlib import Path

from dltui.analysis.job import Job
from dltui.engine.client import connection as client
from dltui.engine.client.job_tracker import JobTracker
from dltui.engine.client.routing import Route
from dltui.engine.client.supervisor import Supervisor
from dltui.model import units
from dltui.model.errors import UsageError
from dltui.model.waiting import in_thread
from dltui.protocol.commands import Command, Look
from dltui.protocol.previews import Preview
from dltui.session.gaps import Gap
from dltui.session.reading import Session
from dltui.session.store import new_folder
from dltui.ui.moments import past_the_end
from dltui.ui.outlook import what_if
from dltui.ui.playhead import Playhead
from dltui.ui.snapshot import Snapshot
from dltui.ui.snapshot_builder import Choices, SnapshotBuilder
from dltui.ui.whole_run import RunKeeper

_BEAT_S = 0.5  # from one snapshot to the next
_EAGER_BEAT_S = 0.125  # while there is more to read, or a trial's first figures are due
_CALM_BEAT_S = 2.0
_READ_PATIENCE_S = 0.3
_FEW_MACHINES = 12
_SILENT_S = 6  # An engine that records nothing for this long is reported.
_WATCHFUL_S = 10  # The full rate lasts this long after a key press.
_HANGING_S = 3
_YOUNG_S = 3
_RECENT_GAP_S = 60


def _going_on(snapshot: Snapshot) -> str:
    """A reassurance to add to bad news about the session."""
    if snapshot.command_runs_here:
        return " The training goes on."
    return ""


def _patience_s(session: Session) -> float:
    """A snapshot of many machines takes long too, so more is read for each."""
    return _READ_PATIENCE_S * max(1, len(session.readers) / _FEW_MACHINES)


class SessionReader:
    def __init__(
        self,
        folder: Path,
        lease: client.Lease | None,
        replays: bool = False,
        supervisor: Supervisor | None = None,
        at: float | None = None,
    ) -> None:
        """`at` is the moment to begin at, in place of the end."""
        self.folder = folder
        self.lease = lease
        self.job = JobTracker(folder, supervisor)
        self.choices = Choices()
        self.playhead: Playhead | None = None
        """A replay has one from when it has been read, and any other session while the user looks back."""
        self.is_replay = False
        """Whether a replay has been opened."""
        self._first_moment = at
        self._is_opening_replay = replays
        """A replay is read bit by bit, with the screen already up."""
        self.refusal: str | None = None
        """Why nothing can be shown."""
        self._session = Session(folder, last_start_only=True, spares_charts=True)
        self._past: Session | None = None
        """The session up to the playhead, while that is not at the end."""
        self._builder = SnapshotBuilder()
        self._keeper = RunKeeper()
        self._woken = threading.Event()
        self._reading = threading.Lock()
        self._closed = False
        self._watchful_until = 0.0
        self._replays_gaps: list[Gap] = []
        self._in_storage_since: float | None = None
        self._last_growth = 0, time.monotonic()

    def open_replay(self, patience_s: float = math.inf) -> None:
        """Sets the playhead once all has been read."""
        session = self._session
        if not session.read(patience_s=patience_s):
            return
        if not session.nodes:
            self._session = session = Session.load(self.folder)  # It says what is wrong.
        self._replays_gaps = session.gaps(running=False)
        self.playhead = Playhead(self.end)
        self.is_replay, self._is_opening_replay = True, False
        self._go_to_first_moment()

    @property
    def end(self) -> float:
        """The latest moment that has been read."""
        return max((node.t for node in self._session.nodes), default=0)

    def _go_to_first_moment(self) -> None:
        t, self._first_moment = self._first_moment, None
        if t is None:
            return
        if t > self.end:
            self.refusal = str(past_the_end(t, self.end))
        else:
            self.go_to(t)

    def go_to(self, t: float, charts_from: float | None = None) -> None:
        """Shows that moment. At the end of a session that is not replayed, the screen follows it again."""
        playhead = self.playhead or Playhead(self.end)
        playhead.seek(t)
        self.choices.charts_from = charts_from
        if playhead.is_at_end and not self.is_replay:
            self.playhead = None
        else:
            self.playhead = playhead
        self.wake()

    @contextlib.contextmanager
    def _in_storage(self) -> Iterator[None]:
        self._in_storage_since = time.monotonic()
        try:
            yield
        finally:
            self._in_storage_since = None

    def wake(self) -> None:
        """The user has done something, whose effect may take a moment to be recorded."""
        self._watchful_until = time.monotonic() + _WATCHFUL_S
        self._woken.set()

    def close(self) -> None:
        self._closed = True
        self.wake()

    def snapshots(self) -> Iterator[Snapshot]:
        """Each is read by another thread, so that they keep coming while the storage hangs."""
        snapshot = Snapshot(name=self.folder.name)
        while not self._closed:
            self._woken.clear()
            reading = in_thread(self.snapshot)
            while not wait([reading], _BEAT_S).done:
                if self._closed:
                    return
                since = self._in_storage_since
                if since and time.monotonic() - since > _HANGING_S:
                    yield self._while_waiting(snapshot, time.monotonic() - since)
            snapshot, caught_up = reading.result()
            yield snapshot
            began = time.monotonic()
            is_in_use = began < self._watchful_until or self.choices.is_live
            if is_in_use and self.lease:
                self.lease.nudge()
            if not self._is_opening_replay:
                self._woken.wait(self._pause_s(snapshot, caught_up, is_in_use))
            if (playhead := self.playhead) and playhead.playing:
                playhead.advance(time.monotonic() - began)
                self.choices.charts_from = None
                if playhead.is_at_end:
                    self.go_to(playhead.end)

    def _pause_s(self, snapshot: Snapshot, caught_up: bool, is_in_use: bool) -> float:
        """How long to wait before the next snapshot."""
        focus, nodes = snapshot.focus, self._session.nodes
        is_starting = snapshot.running and snapshot.mode != "run" and not (focus and focus.row.estimate)
        trial_began = snapshot.marks[-1][0] if snapshot.marks else 0
        if not caught_up or (is_starting and snapshot.t - trial_began < _YOUNG_S):
            return _EAGER_BEAT_S
        if (self._past or self._session).lacks_charts:
            return _EAGER_BEAT_S
        if self.playhead or is_in_use or (focus and focus.is_stalled):
            return _BEAT_S
        if nodes and all(node.is_calm for node in nodes):
            return _CALM_BEAT_S
        return _BEAT_S

    def _while_waiting(self, last: Snapshot, waited_s: float) -> Snapshot:
        snapshot = last if self.is_replay else self._with_command(last)
        if self.lease and (not self.lease.poll() or self.lease.is_ending) and last.mode == "run":
            snapshot = replace(snapshot, running=False, command_ended=snapshot.command_ended or bool(last.attached))
        going_on = _going_on(snapshot)
        alert = f"Waiting for the session's storage, silent for {units.clock(waited_s)}.{going_on} It is {self.folder}"
        return replace(snapshot, alert=alert)

    def snapshot(self) -> tuple[Snapshot, bool]:
        """The session as it stands, and whether all of it has been read."""
        with self._reading:
            if self._is_opening_replay:
                try:
                    with self._in_storage():
                        self.open_replay(_READ_PATIENCE_S)
                except UsageError as error:
                    self._is_opening_replay = False
                    self.refusal = str(error)
            if self.refusal:
                return Snapshot(name=self.folder.name, running=False, refusal=self.refusal), True
            if self._is_opening_replay:
                return Snapshot(name=self.folder.name, running=False, share_read=self._session.share_read), False
            if self.is_replay:
                return self._replayed()
            return self._followed()

    def _read(self, session: Session, until: float) -> tuple[bool, str | None]:
        """Whether it got there, and what kept it from reading."""
        try:
            with self._in_storage():
                return session.read(until, _patience_s(session)), None
        except UsageError as error:
            return True, str(error)

    def _at_the_playhead(self) -> tuple[Snapshot, bool]:
        """The past is read into a state of its own, so that the whole run stays known and the way back is short."""
        playhead = self.playhead  # The drawing thread may change it meanwhile.
        caught_up, problem = True, None
        if playhead is None or playhead.is_at_end:
            self._past = None
        else:
            if self._past is None:
                self._past = self._session.anew()
            caught_up, problem = self._read(self._past, playhead.t)
        if self._past:
            snapshot = self._builder.build(self._past, self.choices)
        else:
            snapshot = self._builder.build(self._session, self.choices, self._keeper.final)
        if not caught_up:  # A verdict on a moment along the way would otherwise stay on a paused screen.
            self._builder = SnapshotBuilder()
        end = playhead.end if playhead else None
        snapshot = replace(snapshot, alert=problem, replay_end=end, run=self._keeper.run, starts=self._session.starts)
        return snapshot, caught_up

    def _replayed(self) -> tuple[Snapshot, bool]:
        self._keeper.renew(self._session, is_over=True)
        snapshot, caught_up = self._at_the_playhead()
        gaps = self._replays_gaps
        alert = snapshot.alert or next((str(gap) for gap in gaps if gap.touches_figures), None)
        return replace(snapshot, running=False, alert=alert, gaps=tuple(map(str, gaps))), caught_up

    def _followed(self) -> tuple[Snapshot, bool]:
        session = self._session
        with self._in_storage():
            alive = self.lease.poll() if self.lease else client.is_recording(self.folder)
        starts = session.starts
        caught_up, problem = self._read(session, math.inf)
        if session.starts != starts:  # The job has been requeued, and its clock has begun again.
            self.playhead, self._builder = None, SnapshotBuilder()
        with self._in_storage():
            self.job.find()
        if playhead := self.playhead:
            playhead.end = self.end
        if caught_up:
            self._go_to_first_moment()
            self._keeper.renew(session, is_over=session.closed or not alive)
        snapshot, is_there = self._at_the_playhead()
        snapshot, gaps = self._with_command(snapshot), session.gaps(running=True)
        alert = problem or snapshot.alert
        if self.lease and not alert:
            alert = self.lease.problem
        if not alive and caught_up and not session.closed:
            alert = alert or f"The engine has died, and nothing more is recorded.{_going_on(snapshot)}"
        # An old gap must not take the verdict's place for the rest of a long job.
        recent = (gap for gap in reversed(gaps) if gap.end_s is None or self.end - gap.end_s < _RECENT_GAP_S)
        alert = alert or self._silence() or next((str(gap) for gap in recent if gap.touches_figures), None)
        running = alive and not session.closed
        return replace(snapshot, running=running, alert=alert, gaps=tuple(map(str, gaps))), caught_up and is_there

    def _with_command(self, snapshot: Snapshot) -> Snapshot:
        """The job's own process is asked, as the engine may be dead."""
        ending = self.job.ending()
        status = snapshot.exit_status
        if ending and ending.status is not None:
            status = ending.status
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
            job = Job((self._past or self._session).entries())
            if trial > len(job.entries):  # A replay has gone back since.
                raise UsageError("that trial has not begun yet")
            return what_if(job, job.entries[trial - 1], text)

    def send(self, command: Command) -> str:
        try:
            if self.lease and len(self._session.readers) <= 1:
                return client.send(self.lease.address, command)
            with self._reading:
                route = Route(self.folder, command, self._session)
            return route.send(command)
        finally:
            self.wake()

    def look(self, command: Look) -> Preview | None:
        """The loader's next batch, if it comes within a second."""
        if self.lease is None:
            raise UsageError("this session does not run on this machine")
        return client.exchange(self.lease.address, command)["preview"]

    def export(self, form: str, on_progress: Callable[[str, float], object]) -> Path:
        from dltui.report.exports import export

        session = Session.load(self.folder, lambda share: on_progress("Reading the session", share))
        try:
            folder = new_folder(Path(f"dltui-{self.folder.name}"))
        except OSError as error:
            raise UsageError(f"cannot export to the working directory: {error.strerror}") from None
        try:
            export(session, folder, form, on_progress=on_progress)
        except UsageError:
            with contextlib.suppress(OSError):
                folder.rmdir()  # It goes only if nothing was written.
            raise
        return folder
