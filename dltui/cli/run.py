"""Watch an unedited training command.

It finds every DataLoader and SPDL pipeline in the command's Python processes, and returns the command's exit status.
Leaving the dashboard leaves the training running.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dltui.cli import options, passthrough
from dltui.model.errors import UsageError

if TYPE_CHECKING:
    from dltui.engine.launch import Launched

EXAMPLES = """\
  dltui run -- python train.py --epochs 90
  dltui run --allow-changes -- torchrun --nproc-per-node 8 train.py
  dltui run --headless --session /shared/run7 -- torchrun --nnodes 2 ... train.py"""

_ENGINE_PATIENCE_S = 5
_LAST_LINES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dltui run [options] -- COMMAND..."
    parser.add_argument(
        "--headless", action="store_true", help="no dashboard: output and signals pass straight through"
    )
    parser.add_argument(
        "--allow-changes", action="store_true", help="let workers and prefetch be changed without asking"
    )
    parser.add_argument("--session", type=Path, metavar="DIR", help="record here; several machines may share it")
    options.add_json(parser)
    options.add_screen(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command, after --")


def _launch(arguments: argparse.Namespace, command: list[str]) -> Launched:
    from dltui.engine.launch import launch
    from dltui.session.store import shared_session

    label = next((Path(word).stem for word in command if word.endswith((".py", ".sh"))), Path(command[0]).name)
    folder = arguments.session and shared_session(arguments.session)
    return launch("run", label, folder, command=command, allow_changes=arguments.allow_changes)


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.dashboard import check_screen, has_terminal

    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        raise UsageError("say what to run, such as: dltui run -- python train.py")
    if shutil.which(command[0]) is None:
        exists = os.sep in command[0] and os.path.exists(command[0])
        print(f"dltui: {command[0]}: {'cannot be run' if exists else 'command not found'}", file=sys.stderr)
        return 126 if exists else 127
    options.check_json(arguments.json)
    if arguments.headless or not has_terminal():
        return _headless(arguments, command)
    check_screen(arguments, "--headless")
    return _with_dashboard(arguments, command)


def _headless(arguments: argparse.Namespace, command: list[str]) -> int:
    from dltui.model.resources import watched_environment
    from dltui.probe.link import Link

    stdout = sys.stderr.fileno() if arguments.json == "-" else None
    try:
        launched = _launch(arguments, command)
    except UsageError as error:
        print(f"dltui: {error}. The command runs unwatched.", file=sys.stderr)
        return passthrough.end_as(passthrough.run_command(command, os.environ, stdout, lambda pid: None))
    for warning in launched.warnings:
        print(f"dltui: {warning}", file=sys.stderr)
    link = Link(str(launched.runtime / "probe"))
    try:
        environment = watched_environment(link.address)
        status = passthrough.run_command(
            command, environment, stdout, lambda pid: link.send({"type": "job", "pid": pid})
        )
    except OSError as error:
        print(f"dltui: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        status = 126
    link.send({"type": "exit", "status": status})
    link.drain()
    _report(arguments, launched)
    return passthrough.end_as(status)


def _with_dashboard(arguments: argparse.Namespace, command: list[str]) -> int:
    from dltui.cli.dashboard import how_to_return
    from dltui.model.events import encode
    from dltui.model.resources import python_command, with_dltui
    from dltui.model.text import printable
    from dltui.session.store import beside

    launched = _launch(arguments, command)
    output = beside(launched.log, "output", ".txt")
    keeper = subprocess.Popen(
        python_command(sys.executable, "dltui.engine.keeper"),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=with_dltui(os.environ),
        start_new_session=True,
    )
    assert keeper.stdin is not None
    with keeper.stdin:
        keeper.stdin.write(
            encode({"command": command, "address": str(launched.runtime / "probe"), "output": str(output)})
        )

    from dltui.ui.viewer import view

    snapshot = view(launched.folder, launched.lease, arguments.theme, arguments.ascii, until_exit=True).snapshot
    if snapshot.exit_status is None:
        print(
            f"The training was not stopped. {how_to_return(launched.folder)}\nIts output goes to {output}",
            file=sys.stderr,
        )
        return 0
    for line in [line for line in snapshot.log if line.level == "output"][-_LAST_LINES:]:
        print(printable(line.text), file=sys.stderr)
    print(f"All of the command's output is in {output}", file=sys.stderr)
    _report(arguments, launched)
    return snapshot.exit_status if snapshot.exit_status >= 0 else 128 - snapshot.exit_status


def _report(arguments: argparse.Namespace, launched: Launched) -> None:
    """Nothing that goes wrong here may change the command's status."""
    from dltui.report.jobs import print_job
    from dltui.report.summary import summary
    from dltui.report.tables import Printer
    from dltui.session.reading import Session

    with contextlib.suppress(OSError, KeyboardInterrupt):
        try:
            launched.lease.wait(_ENGINE_PATIENCE_S)
            shutil.rmtree(launched.runtime, ignore_errors=True)
            if launched.lease.problem:
                print(f"dltui: {launched.lease.problem}", file=sys.stderr)
            session = Session.load(launched.folder)
            options.write_json(arguments.json, summary(session))
            print_job(Printer(sys.stderr), session, launched.log)
        except Exception as error:
            print(f"dltui: there is no summary: {error}", file=sys.stderr)
