"""Watch an unedited training command.

It finds the loaders in the command's Python processes: DataLoader, torchdata.nodes, SPDL, Grain, tf.data and DALI.
It returns the command's exit status. Leaving the dashboard leaves the training running.
--seconds, --fail-if-wait and --progress are for a job that nobody watches, and imply --headless.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dltui.cli import options
from dltui.cli.unattended import options as unattended
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.model.text import printable
from dltui.model.waiting import StorageHangs, unless_it_hangs
from dltui.protocol.commands import RunTask
from dltui.protocol.wire import FAST_LEROBOT_VARIABLE, FUNCTIONS_VARIABLE, GPU_EVENTS_VARIABLE, REPORT_TO_VARIABLE

if TYPE_CHECKING:
    from dltui.engine.client.launch import Launched
    from dltui.protocol.records import Record
    from dltui.report.gate import Gate

EXAMPLES = """\
  dltui run -- python train.py --epochs 90
  dltui run --allow-changes -- torchrun --nproc-per-node 8 train.py
  dltui run --watch train.py:get_batch -- python train.py
  dltui run --seconds 60 --fail-if-wait 0.1 -- python train.py
  dltui run --progress 300 --report-to wandb -- python train.py
  dltui run --headless --session /shared/run7 -- torchrun --nnodes 2 ... train.py"""

_ENGINE_PATIENCE_S = 5
_RELAYS_TURN_S = 0.5
_LAST_BYTES = 64 << 10
_SCHEDULERS_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dltui run [options] -- COMMAND..."
    parser.add_argument(
        "--headless", action="store_true", help="no dashboard: output and signals pass straight through"
    )
    options.add_permissions(parser)
    parser.add_argument(
        "--gpu-events",
        action="store_true",
        help="time the GPU's idling with CUDA events",
    )
    parser.add_argument(
        "--fast-lerobot", action="store_true", help="serve the job's LeRobotDataset from dltui's faster reader"
    )
    parser.add_argument(
        "--watch",
        action="append",
        default=[],
        metavar="FILE.py:FUNCTION",
        help="time this function, which returns batches, as a loader",
    )
    parser.add_argument("--session", type=Path, metavar="DIR", help="record here; several machines may share it")
    unattended.configure(parser)
    options.add_json(parser)
    options.add_screen(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command, after --")


def _launch(arguments: argparse.Namespace, command: list[str]) -> Launched:
    from dltui.engine.client.launch import launch
    from dltui.session.store import shared_session

    label = next((Path(word).stem for word in command if word.endswith((".py", ".sh"))), Path(command[0]).name)
    folder = arguments.session and unless_it_hangs(lambda: shared_session(arguments.session), arguments.session)
    task = RunTask(mode="run", allow_changes=arguments.allow_changes, allow_reorder=arguments.allow_reorder)
    task["report_to"] = unattended.tracker(arguments)
    return launch(task, label, folder, command)


def _function_at(text: str) -> str:
    from dltui.sources.discovery import functions_in

    file, _, name = text.rpartition(":")
    if not (file.endswith(".py") and os.path.isfile(path := os.path.realpath(os.path.expanduser(file)))):
        raise UsageError(f"--watch takes FILE.py:FUNCTION, and there is no such file: {file or text}")
    if (known := functions_in(path)) is not None and name not in known:
        raise UsageError(f"{file}: {UsageError.unknown('function', name, known)}")
    return f"{path}:{name}"


def _reserve_closed_streams() -> None:
    """Otherwise a socket of dltui's would get a closed stream's number. The command still finds it closed."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            os.fstat(number)
        except OSError:
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), "w" if number else "r"))  # noqa: SIM115


def _say(text: str) -> None:
    """Standard error may be full or closed, and that must not change what happens to the command."""
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def _discard_unwritten() -> None:
    """Python exits with status 120 if it cannot flush these."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.dashboard import check_screen, has_terminal

    _reserve_closed_streams()
    command = arguments.command
    if command and command[0] == "--":
        command = command[1:]
    if not command:
        raise UsageError("say what to run, such as: dltui run -- python train.py")
    try:
        if shutil.which(command[0]) is None:
            if os.sep in command[0] and os.path.exists(command[0]):
                _say(f"dltui: {printable(command[0])}: cannot be run")
                return 126
            _say(f"dltui: {printable(command[0])}: command not found")
            return 127
        options.check_json(arguments.json)
        options.check_permissions(arguments)
        unattended.check(arguments)
        if tracker := unattended.tracker(arguments):
            os.environ[REPORT_TO_VARIABLE] = tracker
        if arguments.watch:
            os.environ[FUNCTIONS_VARIABLE] = "\n".join(map(_function_at, arguments.watch))
        if arguments.fast_lerobot:
            os.environ[FAST_LEROBOT_VARIABLE] = "1"
        if arguments.gpu_events:
            os.environ[GPU_EVENTS_VARIABLE] = "1"
        if arguments.headless or unattended.is_asked_for(arguments) or not has_terminal():
            return _headless(arguments, command)
        check_screen(arguments, "--headless")
        return _with_dashboard(arguments, command)
    finally:
        _discard_unwritten()


class _Statuses(NamedTuple):
    given: int
    own: int
    """The same, but 0 if the command was ended for `--seconds`."""


def _run_through(
    arguments: argparse.Namespace,
    command: list[str],
    environment: dict[str, str],
    launched: Launched | None,
    tell: Callable[[Record], None],
) -> _Statuses:
    from dltui.cli import passthrough
    from dltui.cli.unattended.attendant import Attendant
    from dltui.engine.system.job_process import CANNOT_RUN, JobProcess

    def started(pid: int) -> None:
        tell({"type": "job", "process": JobProcess.of(pid).identity()})

    stdout = sys.stderr.fileno() if arguments.json == "-" else None
    runtime, log = (launched.runtime, launched.log) if launched else (None, None)
    attendant = Attendant(arguments.seconds, arguments.progress, log, tell)
    attend = attendant.attend if arguments.seconds or arguments.progress else None
    try:
        status = passthrough.run_command(command, attendant.prepare(environment), stdout, runtime, started, attend)
    except OSError as error:
        _say(f"dltui: cannot run {printable(command[0])}: {error.strerror}")
        status = CANNOT_RUN
    attendant.finish()
    return _Statuses(status, attendant.own_status(status))


def _end(arguments: argparse.Namespace, own_status: int, gate: Gate | None) -> int:
    from dltui.cli import passthrough

    if own_status or arguments.fail_if_wait is None:
        return passthrough.end_as(own_status)
    from dltui.report.gate import Gate

    gate = gate or Gate("unclear", arguments.fail_if_wait, "There are no figures.")
    _say(f"dltui: {printable(str(gate))}")
    return passthrough.end_as(gate.status)


def _unwatched(arguments: argparse.Namespace, command: list[str], reason: UsageError) -> int:
    from dltui.model.resources import given_environment

    _say(f"dltui: {reason}. The command runs unwatched.")
    statuses = _run_through(arguments, command, given_environment(), None, lambda record: None)
    return _end(arguments, statuses.own, None)


def _headless(arguments: argparse.Namespace, command: list[str]) -> int:
    from dltui.frameworks.discovery import plug_ins_environment
    from dltui.model.resources import watched_environment
    from dltui.probe.transport.connection import Connection

    try:
        launched = _launch(arguments, command)
    except UsageError as error:
        return _unwatched(arguments, command, error)
    for warning in launched.warnings:
        _say(f"dltui: {warning}")
    connection = Connection(str(launched.runtime / "probe"))
    environment = plug_ins_environment() | watched_environment(connection.address)
    statuses = _run_through(arguments, command, environment, launched, connection.send)
    # The session tells of an interrupt, and not of the failure with which some launchers answer one.
    recorded = statuses.given
    if statuses.given != statuses.own:
        recorded = -signal.SIGINT
    connection.send({"type": "exit", "status": recorded})
    connection.drain()
    _wait_for_engine(launched)
    return _end(arguments, statuses.own, _report(arguments, launched, statuses.own))


def _with_dashboard(arguments: argparse.Namespace, command: list[str]) -> int:
    from dltui.cli.dashboard import how_to_return
    from dltui.engine.client.supervisor import Supervisor
    from dltui.engine.system.job_process import UNKNOWN_STATUS, shell_status
    from dltui.session.store import output_file

    try:
        launched = _launch(arguments, command)
    except StorageHangs as error:
        return _unwatched(arguments, command, error)
    supervisor, output = Supervisor(launched, command), output_file(launched.log)
    for number in _SCHEDULERS_SIGNALS:  # under `srun --pty`, the end of this process would end the job too
        signal.signal(number, signal.SIG_IGN)

    from dltui.ui.launch import view

    viewed = view(launched.folder, launched.lease, arguments.theme, arguments.ascii, supervisor=supervisor)
    ending = viewed.ending
    if ending is None:
        _say(f"The training was not stopped. {how_to_return(launched.folder)}\nIts output goes to {output}")
        return 0 if viewed.left_by_choice else UNKNOWN_STATUS
    _wait_for_engine(launched)
    for line in launched.lease.last_lines or _last_stored_lines(launched, command):
        _say(line)
    _say(f"The command's output is in {output}")
    _report(arguments, launched)
    if viewed.job and (survivors := viewed.job.others()):
        _say(f"dltui: the command has ended, but processes that it started still run: {' '.join(map(str, survivors))}")
    if ending.status is None:
        _say("dltui: the command's exit status is unknown, as the process that waited for it was killed")
        return UNKNOWN_STATUS
    return shell_status(ending.status)


def _wait_for_engine(launched: Launched) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        launched.lease.wait(_ENGINE_PATIENCE_S)
    shutil.rmtree(launched.runtime, ignore_errors=True)


def _last_stored_lines(launched: Launched, command: list[str]) -> list[str]:
    """For when the engine did not live to tell them."""
    from dltui.engine.recording.output import last_lines
    from dltui.session.store import output_file

    def read() -> list[str]:
        time.sleep(_RELAYS_TURN_S)
        with output_file(launched.log).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_BYTES))
            return last_lines(file.read(), Redactor(command))

    if not launched.lease.is_ending:
        with contextlib.suppress(OSError, UsageError, KeyboardInterrupt):
            return unless_it_hangs(read, launched.folder)
    return []


def _report(arguments: argparse.Namespace, launched: Launched, status: int | None = None) -> Gate | None:
    """Nothing that goes wrong here may change the command's status."""
    gates: list[Gate] = []
    with contextlib.suppress(OSError, KeyboardInterrupt):
        try:
            from dltui.cli.job_report import report

            if launched.lease.problem:
                _say(f"dltui: {launched.lease.problem}")
            on_gate = None if arguments.fail_if_wait is None else gates.append
            report(arguments, launched, sys.stderr, on_gate=on_gate, status=status)
        except Exception as error:
            _say(f"dltui: there is no summary: {error}")
    return next(iter(gates), None)
