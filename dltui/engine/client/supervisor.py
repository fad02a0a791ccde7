"""The parent of a command that is watched from the dashboard. It only waits for the command's exit status.

The command writes straight to its output file, so it runs on whatever becomes of this process.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from dltui.engine.client.launch import Launched, signals_blocked
from dltui.engine.system.job_process import CANNOT_RUN, JobProcess, start_command, take_over_ignored_signals
from dltui.model.errors import UsageError
from dltui.model.resources import python_command, watched_environment, with_dltui
from dltui.probe.transport.connection import Connection
from dltui.protocol.commands import JobSpec
from dltui.protocol.records import JobEnded, JobStarted
from dltui.protocol.wire import OUTPUT_VARIABLE, encode
from dltui.session.log import open_private
from dltui.session.store import output_file


class Supervisor:
    """The command line's side. The supervisor tells it the job and then its status, with or without an engine."""

    def __init__(self, launched: Launched, command: Sequence[str]) -> None:
        self.job: JobProcess | None = None
        self.status: int | None = None
        self.is_gone = False
        self._heard = b""
        address, output = str(launched.runtime / "probe"), output_file(launched.log)
        ignored = take_over_ignored_signals()
        try:
            with open(output, "ab", opener=open_private) as file, signals_blocked() as blocked:
                columns, rows = shutil.get_terminal_size()
                written = os.fstat(file.fileno())
                # A file has no size for a progress bar to ask for.
                environment = {"COLUMNS": str(columns), "LINES": str(rows), **watched_environment(address)}
                environment[OUTPUT_VARIABLE] = f"{written.st_dev} {written.st_ino} {columns} {rows}"
                self._process = subprocess.Popen(
                    python_command(sys.executable, __name__),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=file,
                    close_fds=False,
                    env=with_dltui(os.environ),
                    start_new_session=True,
                )
        except OSError as error:
            raise UsageError(f"cannot write the command's output to {output}: {error.strerror}") from None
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


def main() -> None:
    """Every signal stays blocked here: a scheduler's is meant for the job, which gets its own."""
    spec: JobSpec = json.load(sys.stdin)
    connection, output = Connection(spec["address"]), sys.stderr.fileno()
    try:
        job = start_command(
            spec["command"],
            spec["environment"],
            Path(spec["log"]),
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
        status = job.wait()
    _report(connection, {"type": "exit", "status": status})
    connection.drain()
    if connection.lost:
        shutil.rmtree(Path(spec["address"]).parent, ignore_errors=True)
