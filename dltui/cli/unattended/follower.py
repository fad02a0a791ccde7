"""Reading the session of a running job. A child process does it, as the session's storage may hang."""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
import time
from pathlib import Path

from dltui.session.reading import Session
from dltui.session.state import Node, is_training
from dltui.session.store import beside, event_logs

_LOOK_EVERY_S = 0.25
_LEAST_START_UP_S = 30
_START_UP_FACTOR = 10
_REPORTS_LAG_S = 0.5  # What a probe has not yet reported when the time is up is left out.
_NOTICE_S = 1.0
_LONGEST_LINE = 1000


class Board(ctypes.Structure):
    """What the child tells its parent, in memory that both share. So neither ever waits for the other."""

    _fields_ = (
        ("ends_at", ctypes.c_double),  # by `time.monotonic`
        ("is_measuring", ctypes.c_bool),
        ("lines", ctypes.c_long),
        ("line", ctypes.c_char * _LONGEST_LINE),
    )

    @classmethod
    def shared(cls) -> Board:
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))


def start_up_allowance_s(seconds: float) -> float:
    """How long a job may take to use a loader, and then again to get through its warm-up."""
    return max(_LEAST_START_UP_S, _START_UP_FACTOR * seconds)


def measuring_since(node: Node) -> float | None:
    """Once there is a training loader, only that counts."""
    trials = [each for each in node.trials if each.is_probed]
    counted = [each for each in trials if is_training(each.loader)] or trials
    return min((each.measuring_since for each in counted if each.measuring_since is not None), default=None)


def ending_time(node: Node, seconds: float) -> float:
    """When the job is to be ended, in seconds since its engine started."""
    if (since := measuring_since(node)) is not None:
        return since + seconds
    first_loader = min((each.began for each in node.trials if each.is_probed), default=0)
    return first_loader + start_up_allowance_s(seconds)


def _time_is_up_file(log: Path) -> Path:
    return beside(log, "time-is-up", ".txt")


def was_ended_elsewhere(log: Path) -> bool:
    """Whether another machine of the session has ended its ranks for `--seconds`, which makes those here fail."""
    with contextlib.suppress(OSError):
        began = beside(log, "job", ".json").stat().st_mtime  # An older file is from before a requeue.
        files = [_time_is_up_file(each) for each in event_logs(log.parent) if each != log]
        return any(file.exists() and file.stat().st_mtime > began for file in files)
    return False


def _leaves_the_lines_to_another(session: Session, own: Node) -> bool:
    """The machines of one job mostly share a log, so the one with rank 0 speaks for all."""
    speakers = [node for node in session.nodes if not node.closed and any(each.rank == 0 for each in node.trials)]
    return bool(speakers) and not any(node is own for node in speakers)


class Follower:
    def __init__(self, log: Path, board: Board, seconds: float | None, progress_s: float | None) -> None:
        self._log, self._board = log, board
        self._seconds = seconds
        self._progress_s = progress_s or math.inf
        self._session = Session(log.parent, last_start_only=True)
        self._parent, self._began = os.getpid(), time.monotonic()
        self._line_due = self._began + self._progress_s
        self._is_timing = seconds is not None
        self._has_given_notice = False

    def run(self) -> None:
        while os.getppid() == self._parent:
            with contextlib.suppress(Exception):  # The storage may come back, and one bad line must not cost the end.
                self._look()
            time.sleep(max(0.0, min(_LOOK_EVERY_S, self._line_due - time.monotonic())))

    def _look(self) -> None:
        now = time.monotonic()
        is_line_due = now >= self._line_due
        if is_line_due:
            self._line_due = now + self._progress_s - (now - self._began) % self._progress_s
        if (is_line_due or self._is_timing) and (own := self._read()):
            if self._seconds and self._is_timing:
                self._set_the_end(own, self._seconds)
            if is_line_due and not _leaves_the_lines_to_another(self._session, own):
                self._post_line(now - self._began)
        if now > self._board.ends_at - _NOTICE_S:
            self._give_notice()

    def _give_notice(self) -> None:
        """The ranks of other machines fail once those here have ended. `was_ended_elsewhere` then finds this file."""
        if len(self._session.readers) > 1 and not self._has_given_notice:
            _time_is_up_file(self._log).touch(0o600)
            self._has_given_notice = True

    def _read(self) -> Node | None:
        """Returns this machine's node, once its engine has written the first line."""
        self._session.read()
        return next((each.node for each in self._session.readers if each.path == self._log and each.node.mode), None)

    def _set_the_end(self, own: Node, seconds: float) -> None:
        self._board.is_measuring = measuring_since(own) is not None
        left_s = own.started + ending_time(own, seconds) + _REPORTS_LAG_S - time.time()
        self._board.ends_at = time.monotonic() + left_s
        self._is_timing = not any(is_training(each.loader) and each.measuring_since for each in own.trials)

    def _post_line(self, elapsed_s: float) -> None:
        from dltui.report.progress_line import progress_line  # It is slow to import, and the job's start would wait.

        self._board.line = progress_line(self._session, elapsed_s).encode(errors="replace")[:_LONGEST_LINE]
        self._board.lines += 1
