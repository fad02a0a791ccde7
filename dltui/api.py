"""Profiling from Python."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from dltui.analysis.ranking import ranked
from dltui.engine.following import follow
from dltui.engine.launch import launch
from dltui.model.events import encode
from dltui.model.plan import DEFAULT_SECONDS, Limits, sweep_cases
from dltui.probe.link import Link
from dltui.report.summary import summary
from dltui.workloads.contract import Context, Workload
from dltui.workloads.sources import Source, kind_named, resolve
from dltui.workloads.trial import Trial


def profile(
    loader: Any,
    seconds: float | None = None,
    *,
    calls: int | None = None,
    epochs: int | None = None,
    warmup: int | None = None,
    warmup_epochs: int | None = None,
    repeat: int = 1,
    **knobs: Any,
) -> dict[str, Any]:
    """Measure a loader, for 10 seconds unless told otherwise, and return the summary of its trial.

    `loader` is a Dataset, a DataLoader, an SPDL pipeline, any other iterable or a factory of one, which runs in this
    process; or a source as the command line takes it, which runs in its own. Other keywords are knobs, and lists of
    values make a sweep. The result is the fastest trial's, with `session` (its folder) and `trials` (every trial's).

    A loader that fails gives the status "failed". A bad source or setting raises ValueError.
    """
    limits = Limits(seconds, calls, epochs, warmup, warmup_epochs)
    if limits.open_ended:
        limits = replace(limits, seconds=DEFAULT_SECONDS)
    lists = {name: list(value) if isinstance(value, (list, tuple, range)) else [value] for name, value in knobs.items()}
    cases = sweep_cases(lists, repeat)
    by_name = isinstance(loader, (str, os.PathLike))
    name = getattr(loader, "__name__", type(loader).__name__)
    source = resolve(os.fspath(loader)) if by_name else Source(name, name, kind_named("custom"))
    for case in cases:
        source.check(case)

    order = {**source.pack(), "cases": cases, "limits": asdict(limits), "command": []}
    if by_name:
        launched = launch("bench", source.text, **order)
    else:
        ours, theirs = socket.socketpair()
        with theirs:
            launched = launch("bench", name, inherit=[theirs.fileno()], host_fd=theirs.fileno(), **order)
        try:
            _play_host(ours, loader)
        except BaseException:
            launched.lease.close()
            raise
    session, interrupted = follow(launched)
    if interrupted:
        raise KeyboardInterrupt
    whole, best = summary(session), ranked(session.entries())[0]
    return {**whole["trials"][(best.measured or best.entries)[0].number - 1], **whole}


def _play_host(engine: socket.socket, loader: Any) -> None:
    """Run the engine's trials here, where the object lives."""
    with engine, engine.makefile("rb") as orders, contextlib.suppress(ConnectionError):
        for line in orders:
            order = {**json.loads(line), "own_process": False}
            engine.sendall(encode({"pid": os.getpid()}))
            link = Link(order["address"])
            trial = Trial(order, link, _builder(loader))
            try:
                outcome = trial.measure()
                trial.report(outcome)
                orders.readline()  # the engine has read the memory of the workers
            finally:
                trial.close()
                link.close()
            engine.sendall(encode({"status": 0}))
            if outcome["status"] == "stopped":
                raise KeyboardInterrupt


def _builder(loader: Any) -> Callable[[Context], Workload]:
    from dltui.workloads.custom.body import adopt

    return lambda context: adopt(loader, context)
