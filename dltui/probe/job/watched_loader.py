"""A loader in a user's job, across its epochs and however often it is made anew."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter_ns
from typing import Any

from dltui.model.world import given_world_size
from dltui.probe.job.aside import AsideGauge
from dltui.probe.job.gpu_events import GpuEvents, gpu_choice
from dltui.probe.job.naming import where_opened
from dltui.probe.job.plain_calls import PlainCalls
from dltui.probe.job.steps import StepTimer
from dltui.probe.measure.collector import CollectorGauge, turn
from dltui.probe.measure.loader_meter import BatchSource, LoaderMeter
from dltui.probe.measure.spans import set_process_reporter
from dltui.probe.measure.stacks import StackGauge
from dltui.probe.measure.warmup import Warmup
from dltui.probe.preview.previewer import Previewer
from dltui.probe.safety.patching import transparent
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.commands import LoaderChange
from dltui.protocol.promises import Promise
from dltui.protocol.wire import GPU_EVENTS_VARIABLE, RANK_VARIABLES

TIMING_BUDGET = 0.002


def rank_of_this_process() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return next((int(value) for name in RANK_VARIABLES if (value := os.environ.get(name, "")).isdigit()), 0)


def world_size() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_world_size())
    return given_world_size(os.environ)


@dataclass(frozen=True)
class Identity:
    name: str
    source: str
    kind: str


class WatchedLoader:
    def __init__(self, reporter: Reporter, identity: Identity, source: BatchSource | None = None) -> None:
        self.reporter, self.identity = reporter, identity
        self.meter = LoaderMeter(reporter, TIMING_BUDGET, reporter.connection.report_fault, source)
        self.owner: Callable[[], Any] = lambda: None
        """The job's own object, while it lives."""
        self._handles: dict[int, weakref.ref[Any]] = {}
        self._knobs: dict[str, int] | None = None
        self._stacks = StackGauge(lambda: self.meter.in_call_since, self.meter.stepping_since).watch(reporter)
        AsideGauge(reporter, self.meter, lambda: self._stacks.consumer)
        self._steps = StepTimer(reporter)
        self.plain = PlainCalls(self.meter, self._steps, source)
        self._gpu = GpuEvents(reporter) if os.environ.get(GPU_EVENTS_VARIABLE) else None
        self._has_plain_calls = identity.kind != "function" and self._gpu is None
        if identity.kind == "iterable":
            reporter.is_in_loading_call = lambda: self.meter.in_call_since is not None
        self._opened_at: SourceLine | None = None
        CollectorGauge(reporter, lambda: turn.meter is self.meter)
        self._loop = self.meter.watch_the_loop()
        Previewer(self.meter, lambda: [self.owner(), *(handle() for handle in tuple(self._handles.values()))])

    def belongs_to(self, owner: Any) -> None:
        self.owner = weakref.ref(owner) if type(owner).__weakrefoffset__ else lambda: None

    def is_called_through(self, handle: Any) -> None:
        """A stand-in or an iterator, which may outlive the owner."""
        # The callback runs no Python code, as Python would discard a signal handler's exception raised in it.
        self._handles[id(handle)] = weakref.ref(handle, partial(self._handles.pop, id(handle)))

    @property
    def is_gone(self) -> bool:
        """Whether the job holds nothing that it could call this loader through. A function it always does."""
        return self.identity.kind != "function" and self.owner() is None and not self._handles

    def finish(self) -> None:
        """Report all that is left."""
        self._loop.finish()
        self.meter.finish()

    def end(self) -> None:
        """The job goes on without this loader."""
        self.finish()
        self.reporter.connection.reporters.remove(self.reporter)
        self.reporter.emit({"type": "end", "status": "done"})

    def announce(
        self, knobs: dict[str, int], warmup: Warmup, own: dict[str, int] | None = None, promise: Promise | None = None
    ) -> None:
        """Begin a trial, unless one with these settings is running."""
        if knobs == self._knobs:
            return
        with self.reporter.lock:
            if self._knobs is None:
                self.meter.warmup = warmup
            else:
                self.meter.start_again(warmup)
            self._knobs = knobs
            self.reporter.emit(
                {
                    "type": "loader",
                    "name": self.identity.name,
                    "source": self.identity.source,
                    "kind": self.identity.kind,
                    "pid": os.getpid(),
                    "rank": rank_of_this_process(),
                    "knobs": knobs,
                    "cores": len(os.sched_getaffinity(0)),
                    "gpus": gpu_choice(os.environ, os.getpid()),
                    "own": own or knobs,
                    "promise": promise,
                }
            )
            if (ranks := world_size()) > 1:
                self.reporter.tell_of(traits={"world_size": ranks})

    def ask_for(self, change: LoaderChange) -> None:
        """It is called in the probe's thread. The engine asks only a loader that has said what can change."""

    def opened(self, began: int) -> None:
        """`iter()`, which began at that time, has just returned."""
        self.meter.begin_epoch(began, perf_counter_ns())
        self._steps.open = None
        self.note_where_iterated()

    def note_where_iterated(self) -> None:
        line, is_cycled = where_opened()
        if line and line != self._opened_at:
            self._opened_at = line
            self.reporter.tell_of(sites={"iterated": line}, traits={"cycled": is_cycled})

    @transparent
    def call(self, advance: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Make one call, timed by `LoaderMeter.timed`. Without an engine, nothing is measured."""
        if self.reporter.connection.lost:
            kwargs.pop("ends", None)
            return advance(*args, **kwargs)
        began = perf_counter_ns()
        self._stacks.consumer = self._loop.thread = threading.get_ident()
        guarded = self.reporter.connection.guarded
        if self._steps.open:
            guarded(self._steps.end)
        if self._gpu:
            self._gpu.before_call()
        item = self.meter.timed(advance, *args, **kwargs)
        if self._gpu:
            self._gpu.after_call()
        guarded(self._steps.begin)
        set_process_reporter(self.reporter)  # spans in the training step count for the loader that fed it
        if self._has_plain_calls:
            guarded(partial(self.plain.allow_after, item, began))
        return item
