"""The live dashboard."""

from __future__ import annotations

import argparse
import contextlib
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.model.plan import sweep_cases
from dltui.model.waiting import StorageHangs, unless_it_hangs
from dltui.protocol.commands import TrialOptions

if TYPE_CHECKING:
    from dltui.engine.client.connection import Lease
    from dltui.engine.client.running import RunningSession
    from dltui.engine.system.training_jobs import TrainingJob
    from dltui.sources.resolving import Source
    from dltui.ui.watch import Watch

SET_HELP = "a setting's first value; NAME=V1,V2 measures each in turn"
_STOP_PATIENCE_S = 3


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_workload(parser, SET_HELP)
    options.add_screen(parser)


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout and sys.stdout.isatty())


def how_to_return(folder: Path) -> str:
    from dltui.session.store import home

    session = folder.name if folder.is_relative_to(home()) else folder
    return f"It goes on running. To come back to it:\n  dltui open {session}"


def check_screen(arguments: argparse.Namespace, otherwise: str) -> None:
    """Before anything is started."""
    from dltui.ui.themes import choose_theme

    if arguments.theme:
        with contextlib.suppress(StorageHangs):  # the screen then starts with the default theme
            unless_it_hangs(lambda: choose_theme(arguments.theme).name, arguments.theme)
    if not has_terminal():
        raise UsageError(f"the dashboard needs a terminal; without one, use {otherwise}")


def _running_sessions() -> list[RunningSession]:
    """One session on storage that hangs must not keep the user from other jobs."""
    from dltui.engine.client.running import running_sessions
    from dltui.session.store import home

    try:
        return unless_it_hangs(running_sessions, f"a session in {home()}")
    except StorageHangs as error:
        print(f"dltui: {error}, so running sessions are left out", file=sys.stderr)
        return []


def _is_anything_running() -> bool:
    from dltui.engine.system.training_jobs import find_jobs

    return bool(find_jobs() or _running_sessions())


def session_that_started(job: TrainingJob) -> Path | None:
    return next((each.folder for each in _running_sessions() if not each.is_attached and each.has(job)), None)


def rejoin(arguments: argparse.Namespace, folder: Path, at: float | None = None) -> int:
    """An ended session is replayed."""
    from dltui.engine.client import connection as client

    address, is_running = unless_it_hangs(lambda: (client.local_address(folder), client.is_running(folder)), folder)
    lease = None
    if address:
        with contextlib.suppress(OSError):
            lease = client.Lease(address)
    return show(arguments, folder, lease, replays=lease is None and not is_running, is_guest=True, at=at)


def _watch(arguments: argparse.Namespace, choice: Watch) -> int:
    from dltui.engine.client.launch import launch_attached
    from dltui.engine.system.training_jobs import job_of

    if choice.session:
        return rejoin(arguments, Path(choice.session))
    job = job_of(choice.pid, choice.start)
    if folder := session_that_started(job):
        return rejoin(arguments, folder)
    launched = launch_attached(job, "stacks")
    return show(arguments, launched.folder, launched.lease)


def run(arguments: argparse.Namespace) -> int:
    from dltui.sources.resolving import resolve

    command = options.command_source(arguments)
    if (
        not (command or arguments.source or arguments.set or arguments.kind)
        and has_terminal()
        and _is_anything_running()
    ):
        from dltui.ui.launch import choose_job

        check_screen(arguments, "dltui ps")
        if (choice := choose_job(arguments.theme, arguments.ascii)) is None:
            return 0
        if choice != "sample":
            return _watch(arguments, choice)
    source = command or resolve(arguments.source or options.demo_source(arguments), arguments.kind)
    return _profile(arguments, source, options.value_lists(arguments.set), options.trial_options(arguments))


def _profile(
    arguments: argparse.Namespace, source: Source, lists: dict[str, list[Any]], trial_options: TrialOptions
) -> int:
    from dltui.engine.client.launch import launch
    from dltui.session import preferences
    from dltui.session.store import home

    for case in sweep_cases(lists):
        source.check(case)
    check_screen(arguments, "dltui bench")
    launched = launch({"mode": "live", "source": source.pack(), "options": trial_options, "lists": lists}, source.text)
    if not arguments.training_command:  # its arguments may hold secrets
        with contextlib.suppress(StorageHangs):
            unless_it_hangs(lambda: preferences.remember_source(source.portable), home())
    return show(arguments, launched.folder, launched.lease, trial_options=trial_options)


def _tell_of_leaving(folder: Path) -> None:
    """The tuner's lines are needed once the screen has gone."""
    from dltui.report.tables import Printer, print_tuning
    from dltui.session.reading import Session

    def read() -> tuple[list[str], str]:
        node = Session.load(folder).nodes[0]
        state = "has ended" if node.job_ended else "goes on"
        fate = f"The job (pid {node.attached}) {state}. {node.what_stays}".strip()
        if not node.tuning:
            return [], fate
        return node.tuning.get("report", []), fate

    out = Printer(sys.stderr)
    try:
        tuning, fate = unless_it_hangs(read, folder)
    except StorageHangs as error:
        out.line(f"dltui: there is no summary: {error}")
        return
    print_tuning(out, tuning)
    out.line(fate)


def show(
    arguments: argparse.Namespace,
    folder: Path,
    lease: Lease | None,
    replays: bool = False,
    trial_options: TrialOptions | None = None,
    is_guest: bool = False,
    leaves_at_end: bool = False,
    at: float | None = None,
) -> int:
    """Run the viewer, and do what leaving it means for this kind of session. A guest did not start it."""
    from dltui.engine.client import connection as client
    from dltui.sources.resolving import resolve
    from dltui.ui.launch import view
    from dltui.ui.watch import StartAgain, Watch

    viewed = view(folder, lease, arguments.theme, arguments.ascii, replays, leaves_at_end=leaves_at_end, at=at)
    snapshot = viewed.snapshot
    goes_elsewhere = isinstance(viewed.return_value, Watch)
    ends_with_viewer = snapshot.mode in ("live", "") or (snapshot.attached is not None and not is_guest)
    if lease and ends_with_viewer and viewed.return_code == 0 and (viewed.left_by_choice or goes_elsewhere):
        with contextlib.suppress(UsageError):
            client.send(lease.address, {"type": "stop"}, patience_s=2)
        lease.wait(_STOP_PATIENCE_S)
    if lease:
        if not lease.poll():  # an engine that was killed has left its folder
            shutil.rmtree(Path(lease.address).parent, ignore_errors=True)
        lease.close()
    if snapshot.refusal and not replays:
        raise UsageError(snapshot.refusal)
    if isinstance(viewed.return_value, Watch):
        return _watch(arguments, viewed.return_value)
    if isinstance(again := viewed.return_value, StartAgain):
        return _profile(
            arguments,
            resolve(again.source),
            {name: [each] for name, each in again.settings.items()},
            trial_options or {},
        )
    if snapshot.attached and not replays:
        _tell_of_leaving(folder)
    if snapshot.running and snapshot.mode not in ("live", "") and not snapshot.attached:
        print(how_to_return(folder), file=sys.stderr)
    elif lease and lease.problem:
        print(f"dltui: {lease.problem}", file=sys.stderr)
    elif not replays:
        print(f"The session is saved as {folder.name}. `dltui export --out DIR` writes its CSV files.", file=sys.stderr)
    return viewed.return_code or 0
