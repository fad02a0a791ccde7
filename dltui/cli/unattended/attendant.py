"""Carrying out `--seconds` and `--progress` in the job's parent, which must never wait for storage or for a log."""

from __future__ import annotations

import contextlib
import math
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from dltui.cli.unattended.batch_log import BatchLog
from dltui.cli.unattended.ending import Ending
from dltui.cli.unattended.follower import Board, Follower, start_up_allowance_s, was_ended_elsewhere
from dltui.engine.client.launch import signals_blocked
from dltui.model.errors import UsageError
from dltui.model.waiting import Child, unless_it_hangs
from dltui.protocol.records import Record

_LOOK_EVERY_S = 0.1
_LAST_LINES_S = 1


class Attendant:
    def __init__(
        self, seconds: float | None, progress_s: float | None, log: Path | None, tell: Callable[[Record], None]
    ) -> None:
        """`log` is this machine's, and `tell` sends to its engine. With no log, the seconds begin now."""
        self._tell = tell
        self._seconds, self._progress_s = seconds, progress_s
        self._session_log = log
        self._log = BatchLog(sys.stderr.fileno())
        self._board = Board.shared()
        self._lines_said = 0
        self._follower: Child | None = None
        self._ending: Ending | None = None
        self._began = time.monotonic()
        self._board.ends_at = math.inf
        if seconds:
            self._board.ends_at = self._began + (start_up_allowance_s(seconds) if log else seconds)

    def prepare(self, environment: dict[str, str]) -> dict[str, str]:
        """Call just before the job starts. Returns its environment."""
        if self._session_log and (self._seconds or self._progress_s):
            follower = Follower(self._session_log, self._board, self._seconds, self._progress_s)
            with contextlib.suppress(OSError), signals_blocked():
                self._follower = Child(follower.run)
        if not self._seconds:
            return environment
        # A script's `&` makes this process ignore SIGINT, and the job would inherit that.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Otherwise srun answers one SIGINT with its tasks' state, and a second by killing them.
        return {"SLURM_DISABLE_STATUS": "1", **environment}

    def attend(self, pid: int) -> None:
        """Call several times a second while the job runs."""
        if self._board.lines != self._lines_said:
            self._lines_said = self._board.lines
            self._log.say(self._board.line.decode(errors="replace"))
        if not self._ending and time.monotonic() >= self._board.ends_at:
            self._ending = Ending(pid, self._log.say)
            self._tell({"type": "time_is_up"})
            self._log.say(f"{self._reason()}, so the job gets SIGINT")
            self._log.flush(_LOOK_EVERY_S)  # The line is to come before the job's traceback.
        if self._ending:
            self._ending.press_on()

    def _reason(self) -> str:
        if self._board.is_measuring:
            return f"the measuring has lasted {self._seconds:g} s"
        return f"no loader could be measured in {time.monotonic() - self._began:.0f} s"

    def finish(self) -> None:
        """Call once the command has ended. What it has left running is ended too, if the time was up."""
        if self._follower:
            self._follower.end()
        while self._ending and self._ending.press_on():
            time.sleep(_LOOK_EVERY_S)
        self._log.flush(_LAST_LINES_S)

    def own_status(self, status: int) -> int:
        """The status, but 0 if the job was ended for `--seconds`: programs answer an interrupt with any status."""
        if self._ending and self._ending.has_begun:
            return 0
        if status and self._seconds and (log := self._session_log):
            with contextlib.suppress(UsageError):
                if unless_it_hangs(lambda: was_ended_elsewhere(log), log.parent):
                    return 0
        return status
