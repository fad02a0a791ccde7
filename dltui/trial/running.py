"""Running one trial in this process, which the engine may stop with a signal or end with its group."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from dltui.guard.client import Guard
from dltui.probe.transport.connection import Connection
from dltui.protocol.commands import TrialSpec
from dltui.trial.measurement import Measurement, Speller
from dltui.trial.process_group import STOP_SIGNAL, yield_to_other_jobs
from dltui.trial.timing_loop import Stop
from dltui.workloads.contract import Context, Workload

_RELEASE_PATIENCE_S = 3
_SERVERS_TURN_S = 0.5


def _end_own_group() -> None:
    time.sleep(_SERVERS_TURN_S)  # If the fork server is alive, it ends the group first and also clears up.
    Guard.of_this_process().end_group(os.getpgid(0))
    os.killpg(0, signal.SIGKILL)


def run_trial(
    spec: TrialSpec,
    build: Callable[[Context], Workload],
    ready: Callable[[], object] = lambda: None,
    spell: Speller | None = None,
) -> None:
    """`ready` is called once the engine's signal would be understood."""
    with contextlib.suppress(PermissionError):  # It may lead a session, and so its group, already.
        os.setpgid(0, 0)
    yield_to_other_jobs()
    pid = os.getpid()
    released = threading.Event()
    is_measuring = True

    def stop(*_: object) -> None:
        """The first signal stops the measuring. A later one lets the trial end."""
        nonlocal is_measuring
        if os.getpid() != pid or not is_measuring:  # Workers inherit this handler.
            released.set()
            return
        is_measuring = False
        if guard.has_written():  # An exception in the middle of a sample would close its file half-written.
            trial.stop_between_calls()
        else:
            raise Stop

    guard = Guard.of_this_process()
    connection = Connection(spec["address"], on_lost=_end_own_group)
    trial = Measurement(spec, connection, build, spell=spell)
    if threading.current_thread() is threading.main_thread():
        signal.signal(STOP_SIGNAL, stop)
    ready()
    outcome = trial.measure()
    is_measuring = False
    trial.report(outcome)
    # The engine takes its last reading of memory while the workers still live.
    released.wait(_RELEASE_PATIENCE_S)
    trial.close()
    guard.rest()
    connection.close()
    sys.stdout.flush()
