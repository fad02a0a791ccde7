"""The thread that carries figures from the engine to the job's tracker."""

from __future__ import annotations

import atexit
import json
import os
import socket
import threading
from collections.abc import Callable
from time import monotonic, sleep  # by name, as a job may replace them in `time`
from typing import Protocol

from dltui.model.errors import one_line
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.threads import start_unseen_thread
from dltui.protocol.commands import TrackerFigures, WantFigures
from dltui.protocol.wire import WATCH_VARIABLE, encode

# The figures come often at first, so that a short run has some too.
_SHORTEST_PERIOD_S, _LONGEST_PERIOD_S = 1.0, 10.0
_SHARE_OF_AGE = 0.2
_ENGINE_PATIENCE_S = 5


class Runs(Protocol):
    """One tracker's runs in this process. The feed's thread makes both calls."""

    def has_open_run(self) -> bool: ...
    def log(self, figures: TrackerFigures) -> None: ...


def _ask(address: str, command: WantFigures) -> TrackerFigures | None:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(_ENGINE_PATIENCE_S)
        connection.connect(address)
        connection.sendall(encode(command), socket.MSG_NOSIGNAL)
        return json.loads(next((line for line in replies if line.strip()), b"{}")).get("figures")


def _leave_the_list_of_threads() -> None:
    """A tracker that asks for the current thread puts it on that list, and a job may join all that it finds there."""
    vars(threading).get("_active", {}).pop(threading.get_ident(), None)


class Feed:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._address = os.path.join(os.path.dirname(os.environ.get(WATCH_VARIABLE, "")), "control")
        self._started_in: int | None = None
        self._is_over = False
        self._problem: str | None = None
        self._first_figures_at: float | None = None

    def note(self, action: Callable[[], object]) -> None:
        """For a hook, in the job's thread. `action` notes a run, and the thread is started if this process has none."""
        with ignoring(Exception):
            action()
            if self._started_in != os.getpid():
                self._started_in = os.getpid()
                atexit.register(self._stop)  # It runs before the handlers with which the tracker ends its run.
                start_unseen_thread(self._run)

    def _stop(self) -> None:
        self._is_over = True

    def _run(self) -> None:
        while not self._is_over:
            age_s = monotonic() - (self._first_figures_at or monotonic())
            sleep(min(_LONGEST_PERIOD_S, max(_SHORTEST_PERIOD_S, _SHARE_OF_AGE * age_s)))
            try:
                self._carry()
            except BaseException as error:  # Python would print its traceback into the job's log.
                self._problem = one_line(error)
            _leave_the_list_of_threads()

    def _carry(self) -> None:
        if self._is_over or not self._runs.has_open_run():
            return
        try:
            figures = _ask(self._address, {"type": "figures", "pid": os.getpid(), "problem": self._problem})
        except OSError as error:  # Unless the engine has gone, it is only behind.
            self._is_over |= isinstance(error, (FileNotFoundError, ConnectionRefusedError))
            return
        self._problem = None
        if figures and not self._is_over:
            self._first_figures_at = self._first_figures_at or monotonic()
            self._runs.log(figures)
