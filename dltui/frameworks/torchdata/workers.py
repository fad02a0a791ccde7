"""Timing the function of a ParallelMapper in worker processes, and in threads that are older than the hooks."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns, thread_time_ns
from typing import Any

from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.frameworks.torchdata.flow import Flow
from dltui.frameworks.worker_process import watch_worker_process
from dltui.probe.measure.spans import current
from dltui.probe.safety import this_process
from dltui.probe.safety.compiling import stand_aside
from dltui.probe.safety.patching import Patches, hide_hooks, transparent
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter

_PACKAGE = sys.modules["dltui"].__path__[0]
with open(os.path.join(_PACKAGE, "probe", "boot", "_dltui_entry.py"), encoding="utf-8") as _file:
    _ENTRY = _file.read()
_REBUILD = """
try:
    function = module_of(package, module).WorkerFunction(*arguments, function)
except Exception:
    pass
"""


class WorkerFunction:
    """Stands for the user's function, and puts a probe into the process that first calls it."""

    def __init__(self, address: str, key: str, name: str, function: Callable[[Any], Any]) -> None:
        self._arguments, self._function = (address, key, name), function
        self._stage: Stage | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker that cannot import dltui gets the user's own function, rather than an error."""
        held = {"package": _PACKAGE, "module": __name__, "arguments": self._arguments, "function": self._function}
        return eval, ("exec(source, globals()) or function", held | {"source": _ENTRY + _REBUILD})

    @transparent
    def __call__(self, item: Any) -> Any:
        try:
            return (self._stage or self._begin()).run(self._function, item, item=item)
        except BaseException as error:
            hide_hooks(error)
            raise

    def _begin(self) -> Stage:
        address, key, name = self._arguments
        this_process.is_worker = True
        reporter = Reporter(Connection(address), key)
        # A forked worker has the state of the thread that started it.
        current.reporter = current.span = None
        self._stage = Stages(reporter).add(name)
        reporter.connection.guarded(lambda: _watch_this_process(reporter))
        return self._stage


def _watch_this_process(reporter: Reporter) -> None:
    stand_aside()
    watch_worker_process(reporter)


class _Turn(threading.local):
    began: tuple[int, int] | None = None
    """The clock and the thread's CPU time, as it took its item."""


def join_threads(inbox: Any, outbox: Any, stage: Stage, flow: Flow, patches: Patches) -> None:
    """These threads hold the user's own function. Each calls it between taking from one queue and giving to another."""
    take, give = inbox.get, outbox.put
    stages, turn = flow.stages, _Turn()

    def begin() -> None:
        stages.threads.include_caller()
        turn.began = perf_counter_ns(), thread_time_ns()
        flow.older_threads[threading.get_ident()] = stage.name

    def end() -> None:
        began, turn.began = turn.began, None
        flow.older_threads.pop(threading.get_ident(), None)
        if began:
            stage.add(1, perf_counter_ns() - began[0], thread_time_ns() - began[1])

    @transparent
    def get(*args: Any, **kwargs: Any) -> Any:
        item = take(*args, **kwargs)
        stages.reporter.connection.guarded(begin)
        return item

    @transparent
    def put(*args: Any, **kwargs: Any) -> None:
        stages.reporter.connection.guarded(end)
        give(*args, **kwargs)

    patches.set(outbox, "put", put)
    patches.set(inbox, "get", get)
