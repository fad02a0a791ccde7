"""The one timing loop."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator
from time import perf_counter_ns
from typing import Any

from dltui.model.plan import Limits
from dltui.probe.batches import OrderReader, count_samples
from dltui.probe.channel import Channel
from dltui.probe.dataloader import LoaderTap
from dltui.workloads.contract import Workload

_CALLS_PER_SETTLE = 2048  # summed up between calls, so that the probe's thread never holds the GIL for long
_LEAST_WARMUP_CALLS = 3
_SETTLE_PATIENCE_S = 30
_NEVER = 2**62


class NothingLoaded(RuntimeError):
    """An epoch gave no sample."""


class TimingLoop:
    """Iterates a workload epoch after epoch: first the warm-up, then the measurement."""

    def __init__(self, workload: Workload, channel: Channel, tap: LoaderTap | None, step_ms: float) -> None:
        self._workload = workload
        self._channel = channel
        self._tap = tap
        self._step_s = step_ms / 1000
        self._iterator: Iterator[Any] | None = None
        self._epochs_opened = self._epoch_began = self._epoch_start_ns = 0
        self._epoch_is_whole = self._delivered = self._exhausted = False
        self._observe: Callable[[Any], int] = self._observe_first
        self._single_use = isinstance(workload.iterable, Iterator) and workload.renew is None

    def first_sample_s(self) -> float:
        """Open the source and take one item, recording nothing."""
        began = perf_counter_ns()
        iterator = self._iter()
        if next(iterator, self) is self:
            raise NothingLoaded("the source gave no items")
        return (perf_counter_ns() - began) / 1e9

    def run(self, limits: Limits) -> None:
        if limits.warmup_epochs:
            self._run_until(epochs=limits.warmup_epochs)
        elif limits.warmup_epochs is None:
            self._run_until(calls=self._warmup_calls(limits.warmup))
        if self._exhausted:
            raise NothingLoaded("the source ended during warm-up and cannot be iterated again; lower --warmup")
        if limits.epochs and self._iterator is not None and not self._single_use:
            self._abandon_epoch()
        self._epoch_is_whole = False
        self._channel.begin_measuring()
        self._resume()
        deadline = perf_counter_ns() + int(limits.seconds * 1e9) if limits.seconds else _NEVER
        self._run_until(limits.calls or math.inf, limits.epochs or math.inf, deadline)

    def release(self) -> None:
        """Workers that are asked to end send their last figures."""
        workers = self._tap and self._tap.prefetched.iterator and self._tap.prefetched.iterator()
        if workers is not None and hasattr(workers, "_shutdown_workers"):
            with contextlib.suppress(Exception):  # one of them may have died, and the trial has said so
                workers._shutdown_workers()
        self._drop_iterator()

    def _warmup_calls(self, asked: int | None) -> int:
        """By default, enough to use up the batches that workers prepare while they start."""
        if asked is not None:
            return max(asked, min(1, self._workload.warmup))
        if self._single_use or self._workload.warmup:
            return self._workload.warmup
        loader = self._workload.iterable
        prefetched = (
            getattr(loader, "num_workers", 0) * (getattr(loader, "prefetch_factor", 0) or 0) if self._tap else 0
        )
        return max(_LEAST_WARMUP_CALLS, prefetched)

    def _abandon_epoch(self) -> None:
        """Let the workers finish the warm-up's batches, so that whole epochs start clean."""
        deadline = time.monotonic() + _SETTLE_PATIENCE_S
        while self._tap and (self._tap.prefetched.read() or (0,))[0] and time.monotonic() < deadline:
            time.sleep(0.005)
        self._drop_iterator()

    def _drop_iterator(self) -> None:
        if self._workload.renew and isinstance(self._iterator, Generator):
            self._iterator.close()
        self._iterator = None

    def _resume(self) -> None:
        with self._channel.lock:
            self._channel.calls.resume(perf_counter_ns())

    def _waited(self, start: int) -> int:
        end = perf_counter_ns()
        with self._channel.lock:
            self._channel.calls.waited(start, end)
        return end

    def _iter(self) -> Iterator[Any]:
        workload = self._workload
        iterator = iter(workload.renew() if workload.renew and self._epochs_opened else workload.iterable)
        self._epochs_opened += 1
        return map(workload.deliver, iterator) if workload.deliver else iterator

    def _run_until(self, calls: float = math.inf, epochs: float = math.inf, deadline: int = _NEVER) -> None:
        while calls > 0 and epochs > 0 and not self._exhausted:
            if self._iterator is None:
                self._open_epoch()
            # An epoch's first call is apart: it shows what the batches are like, and how long the start took.
            made, ended = self._call(int(min(calls, _CALLS_PER_SETTLE)) if self._delivered else 1, deadline)
            calls -= made
            epochs -= ended
            if perf_counter_ns() >= deadline:
                return

    def _open_epoch(self) -> None:
        self._channel.add_arrivals(None)
        self._epoch_began, self._epoch_start_ns = perf_counter_ns(), 0
        self._epoch_is_whole, self._delivered = True, False
        self._iterator = self._iter()
        self._waited(self._epoch_began)

    def _call(self, calls: int, deadline: int) -> tuple[int, bool]:
        """Returns the calls made, and whether the epoch ended."""
        assert self._iterator is not None
        ledger, clock, advance = self._channel.calls, perf_counter_ns, self._iterator.__next__
        record, observe = ledger.buffer.extend, self._observe
        pause = self._pause if self._step_s or self._workload.between_calls else None
        with self._channel.lock:
            ledger.settle()
            before = ledger.count
        start = end = samples = 0
        ended = False
        try:
            for _ in itertools.repeat(None, calls):
                start = clock()
                item = advance()
                end = clock()
                samples = observe(item)
                record((start, end, samples))
                if pause:
                    pause()
                if end >= deadline:
                    break
        except StopIteration:
            ended = True
            self._close_epoch(self._waited(start))
        with self._channel.lock:
            ledger.settle()
            made = ledger.count - before
        if not ended and not self._delivered:
            self._note_start(end, samples)
        return made, ended

    def _pause(self) -> None:
        if self._workload.between_calls:
            self._workload.between_calls()
            self._resume()
        if self._step_s:
            time.sleep(self._step_s)

    def _note_start(self, end: int, samples: int) -> None:
        self._delivered = samples > 0
        if not self._epoch_start_ns:
            self._epoch_start_ns = end - self._epoch_began
            self._channel.add_epoch_start(self._epoch_start_ns, first=self._epochs_opened == 1)

    def _close_epoch(self, now: int) -> None:
        self._iterator = None
        if self._delivered:
            if self._epoch_is_whole:
                self._channel.add_epoch(now - self._epoch_began)
            self._exhausted = self._single_use
        elif self._epochs_opened > 1 and not self._epoch_start_ns:
            self._exhausted = True  # it can be iterated again, but only ever gives its items once
        else:
            raise NothingLoaded("every sample failed" if self._epoch_start_ns else "the source gave no items")

    def _observe_first(self, item: Any) -> int:
        """Choose, by the first item, the cheapest way to count the rest and to learn their order."""
        tap, own_count, note = self._tap, self._workload.count, self._channel.add_arrivals
        count = own_count or (tap.count if tap else count_samples)
        order = OrderReader(item)

        def count_and_note(batch: Any) -> int:
            samples = count(batch)
            order.note(batch, tap.take_indices() if tap else None, note)
            return samples

        self._observe = count_and_note if tap or order else count
        return self._observe(item)
