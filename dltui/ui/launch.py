"""Running the dashboard in a process of its own.

Its threads read the session. One that is stuck in storage would hold back the exit status of its process.

No loader may run here: one that shares a process with Textual runs far too slowly, and Textual's timers freeze while
nobody reads the terminal.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from dltui.engine.client.connection import Lease
from dltui.engine.client.job_tracker import Ending
from dltui.engine.client.supervisor import Supervisor
from dltui.engine.system.job_process import JobProcess, shell_status
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.waiting import Child, Result
from dltui.ui.snapshot import Snapshot
from dltui.ui.watch import StartAgain, Watch

if TYPE_CHECKING:
    from dltui.report.charts import Chart
    from dltui.report.comparing.words import Told
    from dltui.ui.job_chooser import Choice


@dataclass(frozen=True)
class Viewed:
    """How the dashboard was left, and what it knew of the session then."""

    return_code: int | None
    return_value: StartAgain | Watch | None
    left_by_choice: bool
    snapshot: Snapshot
    """The last one, without its figures."""
    job: JobProcess | None
    ending: Ending | None


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


def _own_lease(parents: Lease | None) -> Lease | None:
    """What the engine says over one connection reaches only one reader."""
    if parents:
        with contextlib.suppress(OSError):
            own = Lease(parents.address)
            parents.disown()
            return own
    return parents


@contextlib.contextmanager
def _signals_passed_to(pid: int) -> Iterator[None]:
    numbers = [each for each in (signal.SIGTERM, signal.SIGINT) if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda number, _: os.kill(pid, number)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_own_process(show: Callable[[], Result]) -> Result:
    """The process ends when this one does, however that happens."""

    def in_child() -> Result:
        os.close(held_end)
        threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
        return show()

    with os_errors_as_usage("cannot start the dashboard"):
        lifeline, held_end = os.pipe()
        viewer = Child(in_child, keeps_descriptors=True)
    try:
        with _signals_passed_to(viewer.pid), contextlib.suppress(EOFError):
            return cast(Result, viewer.result())
    finally:
        status = viewer.end()
        os.close(lifeline)
        os.close(held_end)
    raise SystemExit(shell_status(status or 1))


def choose_job(theme: str | None, ascii_only: bool) -> Choice:
    def show() -> Choice:
        from dltui.ui.starting import run_job_chooser

        return run_job_chooser(theme, ascii_only)

    return _in_own_process(show)


def view_comparison(told: Told, charts: Mapping[str, Chart], theme: str | None, ascii_only: bool) -> None:
    def show() -> None:
        from dltui.ui.starting import run_comparison

        run_comparison(told, charts, theme, ascii_only)

    _in_own_process(show)


def view(
    folder: Path,
    lease: Lease | None,
    theme: str | None,
    ascii_only: bool,
    replays: bool = False,
    supervisor: Supervisor | None = None,
    leaves_at_end: bool = False,
    at: float | None = None,
) -> Viewed:
    """Returns once the user has left, or the supervisor's command has ended."""

    def show() -> Viewed:
        from dltui.ui.session_reader import SessionReader
        from dltui.ui.starting import run_dashboard

        reader = SessionReader(folder, _own_lease(lease), replays, supervisor, at)
        app = run_dashboard(reader, theme, ascii_only, leaves_at_end or supervisor is not None)
        last = app.snapshot
        if reader.refusal:
            raise UsageError(reader.refusal)
        return Viewed(
            return_code=app.return_code,
            return_value=app.return_value,
            left_by_choice=app.left_by_choice,
            snapshot=Snapshot(mode=last.mode, attached=last.attached, running=last.running, refusal=last.refusal),
            job=reader.job.process,
            ending=reader.job.ending(),
        )

    return _in_own_process(show)
