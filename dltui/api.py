"""Profiling from Python."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import shutil
import socket
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dltui.analysis.sweep_ranking import ranked
from dltui.engine.client.launch import launch
from dltui.engine.client.wait import follow
from dltui.model.errors import UsageError
from dltui.model.ownership import handing_over
from dltui.model.plan import DEFAULT_SECONDS, Limits, sweep_cases
from dltui.probe.transport.connection import Connection
from dltui.protocol.commands import BenchTask, TrialExited, TrialSpec, TrialStarted
from dltui.protocol.wire import encode
from dltui.report.exports.webpage import notebook_html
from dltui.report.page import page_of
from dltui.report.summary import summary
from dltui.session.reading import Session
from dltui.sources.resolving import Source, kind_named, resolve
from dltui.trial.measurement import Measurement
from dltui.workloads.adoption import adopt


class _Result(dict[str, Any]):
    """A notebook shows it as a table. Copied or pickled, it is a plain dictionary."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str | None:
        with contextlib.suppress(UsageError, KeyError):  # its session has been removed
            return notebook_html(page_of(Session.load(Path(self["session"]))))
        return None


def _values_to_try(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple, range)):
        return list(value)
    return [value]


@handing_over()
def profile(
    loader: Any,
    seconds: float | None = None,
    *,
    calls: int | None = None,
    epochs: int | None = None,
    warmup: int | None = None,
    warmup_epochs: int | None = None,
    repeat: int = 1,
    allow_writes: Iterable[str | os.PathLike[str]] = (),
    python: str | os.PathLike[str] | None = None,
    **knobs: Any,
) -> dict[str, Any]:
    """Measure a loader, for 10 seconds unless told otherwise, and return the summary of its trial.

    `loader` is a Dataset, a DataLoader, an SPDL pipeline, any other iterable or a factory of one, which runs in this
    process; or a source as the command line takes it, which runs in its own. Other keywords are knobs, and lists of
    values make a sweep. The result is the fastest trial's, with `session` (its folder) and `trials` (every trial's).
    Code that is named as a source changes no existing file outside the paths in `allow_writes`.
    A source runs under the interpreter `python`, if one is given, which needs no dltui.

    A loader that fails gives the status "failed". A bad source or setting raises ValueError.
    """
    limits = Limits(seconds, calls, epochs, warmup, warmup_epochs)
    if limits.open_ended:
        limits = replace(limits, seconds=DEFAULT_SECONDS)
    cases = sweep_cases({name: _values_to_try(value) for name, value in knobs.items()}, repeat)
    by_name = isinstance(loader, (str, os.PathLike))
    if by_name:
        source = resolve(os.fspath(loader))
    else:
        name = getattr(loader, "__name__", type(loader).__name__)
        source = Source(name, name, kind_named("custom"))
    for case in cases:
        source.check(case)

    task: BenchTask = {"mode": "bench", "source": source.pack(), "options": {}, "cases": cases, "limits": limits.pack()}
    if python is not None:
        if not by_name:
            raise UsageError("python= is for a source that is named; an object runs in this process")
        task["options"]["python"] = _interpreter(python)
    if by_name:
        paths = [allow_writes] if isinstance(allow_writes, (str, os.PathLike)) else allow_writes
        task["options"]["allow_writes"] = [os.path.abspath(os.path.expanduser(path)) for path in paths]
        launched = launch(task, source.text, command=[])
    else:
        ours, theirs = socket.socketpair()
        with theirs:
            task["options"]["caller_fd"] = theirs.fileno()
            launched = launch(task, source.text, command=[])
        try:
            _run_trials_here(ours, loader)
        except BaseException:
            launched.lease.close()
            raise
    session, interrupted = follow(launched)
    if interrupted:
        raise KeyboardInterrupt
    whole, best = summary(session), ranked(session.entries())[0]
    return _Result({**whole["trials"][(best.measured or best.entries)[0].number - 1], **whole})


def _interpreter(python: str | os.PathLike[str]) -> str:
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise UsageError(f"python={python} is not a program that can be run")
    return os.path.abspath(found)


def _run_trials_here(engine: socket.socket, loader: Any) -> None:
    """The object lives in this process, so this process takes the place of the engine's fork server."""
    gc.collect()  # A forked worker would otherwise free the caller's garbage, which may hold a device.
    with engine, engine.makefile("rb") as specs, contextlib.suppress(ConnectionError):
        for line in specs:
            spec: TrialSpec = json.loads(line)
            engine.sendall(encode(TrialStarted(pid=os.getpid())))
            connection = Connection(spec["address"])
            trial = Measurement(spec, connection, lambda context: adopt(loader, context), owns_process=False)
            try:
                outcome = trial.measure()
                trial.report(outcome)
                specs.readline()  # the engine has read the memory of the workers
            finally:
                trial.close()
                connection.close()
            engine.sendall(encode(TrialExited(status=0)))
            if outcome["status"] == "stopped":
                raise KeyboardInterrupt
