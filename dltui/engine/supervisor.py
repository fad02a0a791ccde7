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
from dataclasses import asdict
from pathlib import Path

from dltui.engine.job_process import CANNOT_RUN, JobProcess, start_command, take_over_ignored_signals
from dltui.engine.launch import Launched, signals_blocked
from dltui.model.errors import UsageError
from dltui.model.events import OUTPUT_VARIABLE, Event, encode
from dltui.model.resources import python_command, watched_environment, with_dltui
from dltui.probe.link import Link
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
        order = {"command": command, "environment": environment, "address": address, "log": str(launched.log)}
        assert self._process.stdin and self._process.stdout
        self._reports = self._process.stdout.fileno()
        os.set_blocking(self._reports, False)
        with contextlib.suppress(BrokenPipeError), self._process.stdin:
            self._process.stdin.write(encode({**order, "blocked": list(blocked), "ignored": ignored}))

    def listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self._reports, 1 << 16):
                self._heard += data
            self.is_gone = True
        *lines, self._heard = self._heard.split(b"\n")
        for report in map(json.loads, lines):
            if report["type"] == "job":
                self.job = JobProcess(**report["process"])
            else:
                self.status = report["status"]


def _report(link: Link, report: Event) -> None:
    with contextlib.suppress(OSError):  # the dashboard has been left
        os.write(sys.stdout.fileno(), encode(report))
    link.send(report)


def main() -> None:
    """Every signal stays blocked here: a scheduler's is meant for the job, which gets its own."""
    order = json.load(sys.stdin)
    link, output = Link(order["address"]), sys.stderr.fileno()
    try:
        job = start_command(
            order["command"],
            order["environment"],
            Path(order["log"]),
            order["blocked"],
            order["ignored"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            start_new_session=True,
        )
    except OSError as error:
        print(f"dltui: cannot run {order['command'][0]}: {error.strerror}", file=sys.stderr, flush=True)
        status = CANNOT_RUN
    else:
        _report(link, {"type": "job", "process": asdict(JobProcess.of(job.pid))})
        status = job.wait()
    _report(link, {"type": "exit", "status": status})
    link.drain()
    if link.lost:
        shutil.rmtree(Path(order["address"]).parent, ignore_errors=True)
