"""The warm process that each trial is forked from, so that a change of settings does not import torch again.

It imports libraries only. The user's code runs in the fork, so it can crash, hang or be edited between trials.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import json
import os
import select
import shutil
import signal
import socket
import sys
from typing import NoReturn

from dltui.guard.client import Guard
from dltui.protocol.commands import TrialExited, TrialSpec, TrialStarted
from dltui.protocol.wire import encode
from dltui.trial.missing_packages import advice_for_source
from dltui.trial.preloading import preload
from dltui.trial.process_group import end_group
from dltui.trial.running import run_trial
from dltui.workloads.contract import Context, UsageError, Workload


def main() -> None:
    descriptor = int(sys.argv[1])
    runtime = sys.argv[2]
    nice = int(sys.argv[3])
    sys.argv = ["dltui"]  # A user's module may parse its arguments as it is imported.
    os.nice(nice)
    faulthandler.enable()
    engine = socket.socket(fileno=descriptor)
    engine.set_inheritable(False)
    with contextlib.suppress(ConnectionError), engine.makefile("rb") as specs:
        for line in specs:
            spec: TrialSpec = json.loads(line)
            preload(spec)
            pid = os.fork()
            if pid == 0:
                os.close(engine.detach())
                _be_trial(spec)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            try:
                engine.sendall(encode(TrialStarted(pid=pid)))
                status = _wait(pid, engine)
            finally:
                end_group(pid, Guard.of_this_process())
            engine.sendall(encode(TrialExited(status=status)))
    # An engine that ends properly kills this process first. So it has died, and its folder is cleared here.
    shutil.rmtree(runtime, ignore_errors=True)
    os._exit(0)


def _wait(pid: int, engine: socket.socket) -> int:
    """The trial's exit status. Its workers inherit its pipes, so only its pid tells that it has gone."""
    waker, wakes = os.pipe()
    os.set_blocking(wakes, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wakes)
    try:
        while True:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            readable, _, _ = select.select([engine.fileno(), waker], [], [])
            if engine.fileno() in readable:
                raise ConnectionError("the engine has gone")
            os.read(waker, 64)
    finally:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.close(waker)
        os.close(wakes)


def _build(spec: TrialSpec, context: Context) -> Workload:
    try:
        body = importlib.import_module(spec["body"])
    except ModuleNotFoundError as error:
        raise UsageError(advice_for_source(str(error.name))) from None
    return body.build(context)


def _be_trial(spec: TrialSpec) -> NoReturn:
    try:
        os.environ["TMPDIR"] = spec["scratch"]
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["tempdir"] = None
        run_trial(spec, lambda context: _build(spec, context))
        guard = Guard.of_this_process()
        if guard.has_written():
            guard.end_group(os.getpid())  # To exit now would cut short the files that are still open.
    finally:
        os._exit(0)
