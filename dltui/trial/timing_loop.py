"""The consumer of a trial: it calls the loader again and again, and the meter counts."""

from __future__ import annotations

import itertools
import math
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.trial_hooks import TrialLoader
from dltui.model.plan import Limits
from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.measure.warmup import Warmup
from dltui.probe.preview.previewer import Previewer
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.errors import ErrorCode
from dltui.workloads.contract import Workload

TIMING_BUDGET = 0.01
_CALLS_PER_SETTLE = 2048  # They are summed between calls, so the probe's thread never holds the GIL for long.
_SETTLE_PATIENCE_S = 30
_NEVER = 2**62


class Stop(BaseException):
    """The engine ends the trial. No `except Exception` in a loader catches it."""


class NothingMeasured(RuntimeError):
    def __init__(self, message: str, code: ErrorCode | None = "nothing_loaded") -> None:
        super().__init__(message)
        self.code = code


def _fail_the_trial(error: BaseException) -> None:
    raise error


class TimingLoop:
    """Iterates a workload epoch after epoch: first the warm-up, then the measurement."""

    def __init__(
        self,
        workload: Workload,
        reporter: Reporter,
        loader: TrialLoader | None,
        step_ms: float,
        is_ending: Callable[[], bool] = lambda: False,
    ) -> None:
        self._is_ending = is_ending
        self._workload = workload
        self._loader = loader
        source = loader.source if loader else None
        self._meter = LoaderMeter(reporter, TIMING_BUDGET, _fail_the_trial, source, workload.count)
        self._meter.on_warm = lambda: None  # `run` decides when to begin.
        held = weakref.ref(workload)  # The reporter outlives the trial, and must not keep its workers running.
        Previewer(self._meter, lambda: [held()])
        self._step_s = step_ms / 1000
        self._pause = self._step if step_ms or workload.between_calls else None
        self._iterator: Iterator[Any] | None = None
        self._epochs_opened = 0
        self._exhausted = False
        self._single_use = isinstance(workload.iterable, Iterator) and workload.renew is None

    def first_sample_s(self) -> float:
        """Open the source and take one item, recording nothing."""
        began = perf_counter_ns()
        iterator = self._iter()
        if next(iterator, self) is self:
            raise NothingMeasured("the source gave no items")
        return (perf_counter_ns() - began) / 1e9

    def run(self, limits: Limits) -> None:
        meter = self._meter
        meter.warmup = self._warmup(limits)
        while not (meter.warmup.is_over or self._exhausted):
            self._call(1, _NEVER)
        if self._exhausted:
            raise NothingMeasured("the source ended during warm-up and cannot be iterated again; lower --warmup", None)
        if limits.epochs and self._iterator is not None and not self._single_use:
            self._abandon_epoch()
        meter.begin_measuring()
        meter.skip_to_now()
        deadline = _NEVER
        if limits.seconds:
            deadline = perf_counter_ns() + int(limits.seconds * 1e9)
        calls_left = limits.calls or math.inf
        epochs_left = limits.epochs or math.inf
        while calls_left > 0 and epochs_left > 0 and not self._exhausted:
            calls_left -= self._call(int(min(calls_left, _CALLS_PER_SETTLE)), deadline)
            if meter.between_epochs:
                epochs_left -= 1
            if perf_counter_ns() >= deadline:
                return

    def release(self) -> None:
        """Workers that are asked to end send their last figures."""
        if self._loader:
            self._loader.stop_workers()
        self._drop_iterator()

    def _warmup(self, limits: Limits) -> Warmup:
        workload = self._workload
        if limits.warmup_epochs is not None:
            return Warmup(epochs=limits.warmup_epochs)
        if limits.warmup is not None:
            return Warmup(max(limits.warmup, min(1, workload.warmup)))
        if self._single_use or workload.warmup:
            return Warmup(workload.warmup)
        return Warmup.usual(self._loader.batches_ahead() if self._loader else 0)

    def _abandon_epoch(self) -> None:
        """Let the workers finish the warm-up's batches, so that whole epochs start clean."""
        deadline = time.monotonic() + _SETTLE_PATIENCE_S
        while self._loader and self._loader.is_prefetching() and time.monotonic() < deadline:
            time.sleep(0.005)
        self._drop_iterator()

    def _drop_iterator(self) -> None:
        if self._workload.renew and isinstance(self._iterator, Generator):
            self._iterator.close()
        self._iterator = None

    def _iter(self) -> Iterator[Any]:
        workload = self._workload
        iterable = workload.iterable
        if workload.renew and self._epochs_opened:
            iterable = workload.renew()
        iterator = iter(iterable)
        self._epochs_opened += 1
        if workload.deliver:
            return map(workload.deliver, iterator)
        return iterator

    def _call(self, most: int, deadline: int) -> int:
        """Makes at least one call and at most `most`. Returns how many gave an item."""
        if self._is_ending():
            raise Stop
        meter = self._meter
        if self._iterator is None:
            began = perf_counter_ns()
            self._iterator = self._iter()
            meter.begin_epoch(began, perf_counter_ns())
        before = meter.calls_in_epoch
        try:
            if plain := min(most, meter.plain_calls_ahead()):
                self._call_plainly(self._iterator.__next__, plain, deadline)
            else:
                meter.timed(self._iterator.__next__)
                if self._pause:
                    self._pause()
        except StopIteration:
            self._close_epoch()
        return meter.calls_in_epoch - before

    def _call_plainly(self, advance: Callable[[], Any], calls: int, deadline: int) -> None:
        """This loop does nothing that it can avoid, as a call may take less than a microsecond."""
        meter = self._meter
        pause = self._pause
        clock = perf_counter_ns
        count = meter.count
        record = meter.reporter.calls.buffer.extend
        before = self._settled_calls()
        start = 0
        try:
            for _ in itertools.repeat(None, calls):
                start = meter.in_call_since = clock()
                item = advance()
                end, meter.in_call_since = clock(), None
                record((start, end, count(item)))
                if pause:
                    pause()
                if end >= deadline:
                    break
        except StopIteration:
            meter.end_epoch(start)
            raise
        finally:
            meter.in_call_since = None
            meter.note_plain_calls(self._settled_calls() - before)

    def _settled_calls(self) -> int:
        reporter = self._meter.reporter
        with reporter.lock:
            reporter.calls.settle()
            return reporter.calls.count

    def _step(self) -> None:
        if self._is_ending():
            raise Stop
        if self._workload.between_calls:
            self._workload.between_calls()
            self._meter.skip_to_now()
        if self._step_s:
            time.sleep(self._step_s)

    def _close_epoch(self) -> None:
        meter = self._meter
        self._iterator = None
        if meter.has_delivered:
            self._exhausted = self._single_use
        elif self._epochs_opened > 1 and not meter.calls_in_epoch:
            self._exhausted = True  # It can be iterated again, but only ever gives its items once.
        elif meter.calls_in_epoch:
            raise NothingMeasured("every sample failed")
        else:
            raise NothingMeasured("the source gave no items")
