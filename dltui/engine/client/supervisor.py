"""The parent of a command that is watched from the dashboard. It starts the output's relay, and waits for the status.

The command runs on whatever becomes of this process, which never touches the session's storage.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from dltui.engine.client.connection import announce_relay
from dltui.engine.client.launch import Launched, signals_blocked
from dltui.engine.recording import relay
from dltui.engine.system.job_process import CANNOT_RUN, JobProcess, start_command, take_over_ignored_signals
from dltui.frameworks.discovery import plug_ins_environment
from dltui.model.errors import os_errors_as_usage
from dltui.model.resources import package_for_jobs, python_command, watched_environment, with_dltui
from dltui.probe.job.relay_keeper import RelayKeeper
from dltui.probe.transport.connection import Connection
from dltui.protocol.commands import JobSpec
from dltui.protocol.records import JobEnded, JobStarted
from dltui.protocol.wire import OUTPUT_VARIABLE, RELAY_VARIABLE, WATCH_VARIABLE, encode
from dltui.session.store import output_file


def _output_pipe() -> int:
    """Open for reading too, so that whoever can write to it is spared SIGPIPE."""
    ends = os.pipe()
    try:
        with contextlib.suppress(OSError):  # the user's pipes are over their limit, and a small one will do
            fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, relay.PIPE_BYTES)
        return os.open(f"/proc/self/fd/{ends[0]}", os.O_RDWR)
    finally:
        for end in ends:
            os.close(end)


def _relay_command(launched: Launched) -> str:
    """For a shell that may have the job's environment."""
    path = shlex.quote(with_dltui(os.environ, package_for_jobs())["PYTHONPATH"])
    words = python_command(sys.executable, relay.__name__, output_file(launched.log), launched.lease.address)
    return f"unset {WATCH_VARIABLE}; export PYTHONPATH={path}; exec {shlex.join(words)}"


class Supervisor:
    """The command line's side. The supervisor tells it the job and then its status, with or without an engine."""

    def __init__(self, launched: Launched, command: Sequence[str]) -> None:
        self.job: JobProcess | None = None
        self.status: int | None = None
        self.is_gone = False
        self._heard = b""
        address, ignored = str(launched.runtime / "probe"), take_over_ignored_signals()
        announce_relay(launched.lease.address)
        with (
            os_errors_as_usage("cannot start the command"),
            open(_output_pipe(), "wb") as output,
            signals_blocked() as blocked,
        ):
            columns, rows = shutil.get_terminal_size()
            pipe = os.fstat(output.fileno())
            # A pipe has no size for a progress bar to ask for.
            environment = {"COLUMNS": str(columns), "LINES": str(rows), **plug_ins_environment()}
            environment |= watched_environment(address)
            environment[OUTPUT_VARIABLE] = f"{pipe.st_dev} {pipe.st_ino} {columns} {rows}"
            environment[RELAY_VARIABLE] = _relay_command(launched)
            self._process = subprocess.Popen(
                python_command(sys.executable, __name__),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                close_fds=False,
                env=with_dltui(os.environ, package_for_jobs()),
                start_new_session=True,
            )
        spec: JobSpec = {
            "command": list(command),
            "environment": environment,
            "address": address,
            "log": str(launched.log),
            "blocked": list(blocked),
            "ignored": ignored,
        }
        assert self._process.stdin and self._process.stdout
        self._reports = self._process.stdout.fileno()
        os.set_blocking(self._reports, False)
        with contextlib.suppress(BrokenPipeError), self._process.stdin:
            self._process.stdin.write(encode(spec))

    def listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self._reports, 1 << 16):
                self._heard += data
            self.is_gone = True
        *lines, self._heard = self._heard.split(b"\n")
        reports: list[JobStarted | JobEnded] = list(map(json.loads, lines))
        for report in reports:
            if report["type"] == "job":
                self.job = JobProcess(**report["process"])
            else:
                self.status = report["status"]


def _report(connection: Connection, report: JobStarted | JobEnded) -> None:
    with contextlib.suppress(OSError):  # the dashboard has been left
        os.write(sys.stdout.fileno(), encode(report))
    connection.send(report)


def _wait_until_closed(pipe: int) -> None:
    """Processes that the command left running still need their output read."""
    closing = select.poll()
    closing.register(pipe, select.POLLHUP)
    closing.poll()


def main() -> None:
    """Every signal stays blocked here: a scheduler's is meant for the job, which gets its own."""
    spec: JobSpec = json.load(sys.stdin)
    connection, output = Connection(spec["address"]), sys.stderr.fileno()
    pipe = os.open(f"/proc/self/fd/{output}", os.O_RDONLY)
    keeper = RelayKeeper(pipe, spec["environment"][RELAY_VARIABLE], dict(os.environ), spec["command"])
    with contextlib.suppress(OSError):  # it is tried again
        keeper.start_relay()
    try:
        job = start_command(
            spec["command"],
            spec["environment"],
            Path(spec["address"]).parent,
            spec["blocked"],
            spec["ignored"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            start_new_session=True,
        )
    except OSError as error:
        print(f"dltui: cannot run {spec['command'][0]}: {error.strerror}", file=sys.stderr, flush=True)
        status = CANNOT_RUN
    else:
        _report(connection, {"type": "job", "process": JobProcess.of(job.pid).identity()})
        threading.Thread(target=keeper.look_after, daemon=True).start()
        status = job.wait()
    os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    _report(connection, {"type": "exit", "status": status})
    connection.drain()
    if connection.lost:
        shutil.rmtree(Path(spec["address"]).parent, ignore_errors=True)
    _wait_until_closed(pipe)
