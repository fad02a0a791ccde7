"""Timing what a DataLoader does to make one batch, in a worker or in the consumer's own process."""

from __future__ import annotations

import heapq
import os
import threading
import weakref
from functools import partial
from time import perf_counter_ns
from typing import Any

from dltui.model.histogram import Histogram
from dltui.probe import effort
from dltui.probe.channel import Channel
from dltui.probe.datasets import path_of
from dltui.probe.faults import frames_of, is_from_signal_handler
from dltui.probe.fingerprints import Fingerprints
from dltui.probe.inspecting import attributes, class_attribute, describe_error, text_of, whole_number
from dltui.probe.patching import hide_hooks, transparent
from dltui.probe.stages import Span, current
from dltui.probe.transforms import TransformTimer

_SPAN_COST_NS = 2000
_SAMPLE_COST_NS = 400
_BATCH_COST_NS = 8000
_ALWAYS_TIMED = 8
_SEPARATE_SLICES = 24  # a worker's first batches are reported one by one, so that warm-up can be cut off exactly
_SLOWEST_PER_FLUSH = 4
_LONGEST_INDEX = 4000  # the engine shortens it once it has hidden any secrets
_PLAIN_LOOKUPS = [kind.__getattribute__ for kind in (object, list, tuple, range, dict)]
_FETCHERS = "torch.utils.data._utils.fetch"


class FetchMeter:
    """One process's view of one dataset's fetches. It outlives the fetchers, which last an epoch.

    Where timing every batch would cost more than `budget` of the time, one in several is timed and stands for the rest.
    """

    def __init__(self, channel: Channel, dataset: Any, budget: float, worker: int | None = None) -> None:
        self.channel = channel
        self.dataset = dataset
        self.worker = worker
        self.name = "consumer" if worker is None else f"worker {worker}"
        self.batches = 0
        self.sample_times: list[tuple[int, int, Any]] = []
        self.transforms = TransformTimer(dataset, channel)
        self.fingerprints: Fingerprints | None = None
        self.times_every_sample = False
        self.forked_with: int | None = None
        self._budget = budget
        self._timed_batches = self._last_timed_batch = self._next_timed_batch = 0
        self._last_timed_at = perf_counter_ns()
        self._cycle_ns = 0.0
        channel.gauges.append(self)

    def weight(self) -> int:
        """How many batches the next one stands for; 0 if it goes untimed."""
        self.batches += 1
        due = self.batches >= self._next_timed_batch or (self.fingerprints is not None and self.fingerprints.wanted)
        return self.batches - self._last_timed_batch if due else 0

    def timed(self, weight: int, cost_ns: int, samples: int) -> None:
        now = perf_counter_ns()
        self._timed_batches += 1
        cycle = (now - self._last_timed_at) / weight
        self._cycle_ns += (cycle - self._cycle_ns) * max(0.25, 1 / self._timed_batches)
        stride = cost_ns / (self._budget * max(self._cycle_ns, 1)) if self.batches >= _ALWAYS_TIMED else 0
        self.times_every_sample = samples * _SAMPLE_COST_NS < self._budget * self._cycle_ns
        # An uneven stride cannot fall into step with a slow sample that recurs.
        uneven = 0.75 + self._timed_batches * 0.618 % 0.5
        self._next_timed_batch = self.batches + max(1, round(min(stride, 2 * self.batches, 1000) * uneven))
        self._last_timed_at, self._last_timed_batch = now, self.batches

    def sample(self) -> None:
        pass

    def report(self, channel: Channel) -> None:
        times, self.sample_times = self.sample_times, []
        if times:
            slowest = heapq.nlargest(_SLOWEST_PER_FLUSH, times, key=lambda timing: timing[0])
            channel.emit(
                "samples",
                since=times[0][1],
                times=Histogram.of((timing[0] for timing in times), 8).pack(),
                slowest=[
                    [ns, start, _plain(index), path_of(self.dataset, _plain(index))] for ns, start, index in slowest
                ],
            )
        if self.worker is not None:
            busy = bool(channel.busy)
            channel.emit(
                "worker", id=self.worker, pid=os.getpid(), batches=self.batches - busy, busy=busy, **self._memory()
            )

    def _memory(self) -> dict[str, int]:
        """What a forked worker has allocated. The rest of its private memory it has copied from its parent."""
        now = effort.anonymous_bytes()
        return {} if now is None or self.forked_with is None else {"allocated": now - self.forked_with}


def _plain(index: Any) -> int | str:
    number = whole_number(index)
    return text_of(index)[:_LONGEST_INDEX] if number is None else number


def _passes_batches_on(dataset: Any) -> bool:
    """Whether this is torch's Subset, whose `__getitems__` would only call `__getitem__` for each index."""
    if not (type(dataset).__name__ == "Subset" and type(dataset).__module__.startswith("torch.")):
        return False
    inner = attributes(dataset).get("dataset")
    answers = any(class_attribute(type(inner), name) for name in ("__getitems__", "__getattr__"))
    answers = answers or class_attribute(type(inner), "__getattribute__") not in _PLAIN_LOOKUPS
    return _passes_batches_on(inner) or not (answers or "__getitems__" in attributes(inner))


class _TimedItems:
    """The dataset as torch's fetcher sees it during a timed fetch. No other code ever gets it."""

    def __init__(self, dataset: Any, meter: FetchMeter) -> None:
        self._dataset = dataset
        self._meter = meter

    @property
    @transparent
    def __getitems__(self) -> Any:
        return None if _passes_batches_on(self._dataset) else self._dataset.__getitems__

    @transparent
    def __getitem__(self, idx: Any) -> Any:
        start = perf_counter_ns()
        item = self._dataset[idx]
        self._meter.sample_times.append((perf_counter_ns() - start, start, idx))
        return item


def time_fetches(fetcher: Any, meter: FetchMeter) -> None:
    """Torch's fetcher stays in its place and still does all of the work. Another library's is left alone."""
    if type(fetcher).__module__ == _FETCHERS:
        fetcher.fetch = _TimedFetch(fetcher, meter).fetch


class _TimedFetch:
    def __init__(self, fetcher: Any, meter: FetchMeter) -> None:
        self._fetcher = weakref.ref(fetcher)  # a cycle would keep an iterable dataset's generator from being closed
        self._meter = meter

    @transparent
    def fetch(self, possibly_batched_index: Any) -> Any:
        meter, fetcher, index = self._meter, self._fetcher(), possibly_batched_index
        outer, began = current.channel, perf_counter_ns()
        try:
            current.channel = meter.channel
            meter.channel.busy[threading.get_ident()] = meter.name, began
            if not meter.channel.link.lost:
                if weight := meter.weight():
                    return self._timed_fetch(fetcher, index, weight)
                if meter.times_every_sample:  # or a rare slow sample would slip between the timed batches
                    return self._fetch_with(fetcher, index, fetcher.collate_fn)  # type: ignore[union-attr]
            return type(fetcher).fetch(fetcher, index)  # type: ignore[union-attr]
        except BaseException as error:
            meter.channel.link.guarded(partial(self._note_failure, error))
            hide_hooks(error)
            raise
        finally:
            current.channel = outer
            self._note_end(began)

    def _note_end(self, began: int) -> None:
        meter = self._meter
        meter.channel.busy.pop(threading.get_ident(), None)
        meter.channel.add_slice(meter.name, "fetch", began)
        if meter.worker is not None and meter.batches <= _SEPARATE_SLICES:
            meter.channel.link.guarded(meter.channel.flush_work)

    @transparent
    def _fetch_with(self, fetcher: Any, index: Any, collate: Any) -> Any:
        """Fetch with a copy of the fetcher, so that the real one never holds anything of the probe's."""
        copy = object.__new__(type(fetcher))
        vars(copy).update(vars(fetcher), collate_fn=collate)
        if "dataset_iter" not in vars(fetcher):
            copy.dataset = _TimedItems(fetcher.dataset, self._meter)
        try:
            return type(fetcher).fetch(copy, index)
        finally:
            if "ended" in vars(copy):
                fetcher.ended = copy.ended

    @transparent
    def _timed_fetch(self, fetcher: Any, index: Any, weight: int) -> Any:
        meter, batched = self._meter, fetcher.auto_collation
        fetch = Span(meter.channel, "fetch", calls=0, weight=weight)

        @transparent
        def collate(samples: Any) -> Any:
            fetch.calls = len(samples) if batched and type(samples) is list else 1
            if (prints := meter.fingerprints) and prints.wanted:
                meter.channel.link.guarded(partial(prints.take, samples if batched else [samples]))
            with Span(meter.channel, "collate", weight=weight):
                return fetcher.collate_fn(samples)

        before = effort.Effort.now()
        try:
            meter.transforms.start(weight)
            with fetch:
                return self._fetch_with(fetcher, index, collate)
        finally:
            meter.transforms.stop()
            meter.channel.link.guarded(partial(self._account, before, weight, fetch.calls))

    def _account(self, before: effort.Effort, weight: int, samples: int) -> None:
        meter = self._meter
        before.account(meter.channel, weight)
        cost = _BATCH_COST_NS + effort.COST_NS + samples * _SAMPLE_COST_NS + meter.transforms.calls * _SPAN_COST_NS
        meter.timed(weight, cost, samples)

    def _note_failure(self, error: BaseException) -> None:
        meter = self._meter
        if issubclass(type(error), StopIteration):
            meter.batches -= 1
        elif issubclass(type(error), Exception) and not is_from_signal_handler(error):
            own = [each for each in frames_of(error) if each.f_globals.get("__name__") in (__name__, _FETCHERS)]
            known = [each.f_locals for each in own if "idx" in each.f_code.co_varnames]
            index = next((_plain(each["idx"]) for each in known if "idx" in each), None)
            meter.channel.add_failure("fetch", describe_error(error), index, path_of(meter.dataset, index))
            meter.channel.flush_work()
