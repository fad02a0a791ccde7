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
from dltui.protocol.commands import TrialOptions

if TYPE_CHECKING:
    from dltui.engine.client.connection import Lease
    from dltui.sources.resolving import Source

_STOP_PATIENCE_S = 3


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_workload(parser, "a knob's first value; NAME=V1,V2 starts with a sweep")
    options.add_screen(parser)


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout and sys.stdout.isatty())


def how_to_return(folder: Path) -> str:
    from dltui.session.store import home

    return (
        f"It goes on running: `dltui open {folder.name if folder.is_relative_to(home()) else folder}` comes back to it."
    )


def check_screen(arguments: argparse.Namespace, otherwise: str) -> None:
    """Before anything is started."""
    from dltui.ui.themes import choose_theme

    if arguments.theme:
        choose_theme(arguments.theme)
    if not has_terminal():
        raise UsageError(f"the dashboard needs a terminal; without one, use {otherwise}")


def run(arguments: argparse.Namespace) -> int:
    from dltui.sources.resolving import DEFAULT_SOURCE, resolve

    source = resolve(arguments.source or DEFAULT_SOURCE, arguments.kind)
    return _profile(arguments, source, options.value_lists(arguments.set), options.trial_options(arguments))


def _profile(
    arguments: argparse.Namespace, source: Source, lists: dict[str, list[Any]], trial_options: TrialOptions
) -> int:
    from dltui.engine.client.launch import launch
    from dltui.session import preferences

    for case in sweep_cases(lists):
        source.check(case)
    check_screen(arguments, "dltui bench")
    launched = launch({"mode": "live", "source": source.pack(), "options": trial_options, "lists": lists}, source.text)
    preferences.remember_source(source.portable)
    return show(arguments, launched.folder, launched.lease, trial_options=trial_options)


def show(
    arguments: argparse.Namespace,
    folder: Path,
    lease: Lease | None,
    replays: bool = False,
    trial_options: TrialOptions | None = None,
) -> int:
    """Run the viewer, and do what leaving it means for this kind of session."""
    from dltui.engine.client import connection as client
    from dltui.sources.resolving import resolve
    from dltui.ui.launch import view

    app = view(folder, lease, arguments.theme, arguments.ascii, replays)
    snapshot = app.snapshot
    if lease and snapshot.mode in ("live", "") and app.return_code == 0 and app.left_by_choice:
        with contextlib.suppress(UsageError):
            client.send(lease.address, {"type": "stop"}, patience_s=2)
        lease.wait(_STOP_PATIENCE_S)
    if lease:
        if not lease.poll():  # an engine that was killed has left its folder
            shutil.rmtree(Path(lease.address).parent, ignore_errors=True)
        lease.close()
    if snapshot.refusal and not replays:
        raise UsageError(snapshot.refusal)
    if again := app.return_value:
        return _profile(
            arguments,
            resolve(again.source),
            {name: [each] for name, each in again.settings.items()},
            trial_options or {},
        )
    if snapshot.running and snapshot.mode not in ("live", ""):
        print(how_to_return(folder), file=sys.stderr)
    elif not replays:
        print(f"The session is saved as {folder.name}. `dltui export --out DIR` writes its CSV files.", file=sys.stderr)
    return app.return_code or 0
