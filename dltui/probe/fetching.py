"""Timing what a DataLoader does to make one batch, in a worker or in the consumer's own process."""

from __future__ import annotations

import heapq
import os
import threading
from time import perf_counter_ns
from typing import Any

from dltui.model.errors import one_line
from dltui.model.histogram import Histogram
from dltui.probe import effort
from dltui.probe.channel import Channel
from dltui.probe.datasets import TimedTransforms, attributes, find_composes, path_of
from dltui.probe.fingerprints import Fingerprints
from dltui.probe.stages import Span, current

_SPAN_COST_NS = 2000
_SAMPLE_COST_NS = 400
_BATCH_COST_NS = 8000
_ALWAYS_TIMED = 8
_SEPARATE_SLICES = 24  # a worker's first batches are reported one by one, so that warm-up can be cut off exactly
_SLOWEST_PER_FLUSH = 4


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
        self.composes = find_composes(dataset)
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
    return int(index) if type(index).__name__.startswith(("int", "uint")) else str(index)[:80]


class _TimedItems:
    def __init__(self, dataset: Any, meter: FetchMeter) -> None:
        self._dataset = dataset
        self._meter = meter

    def __getitem__(self, idx: Any) -> Any:
        start = perf_counter_ns()
        item = self._dataset[idx]
        self._meter.sample_times.append((perf_counter_ns() - start, start, idx))
        return item


def _fetches_singly(dataset: Any) -> bool:
    """Whether a batch is just `dataset[i]` for each index. torch's Subset only passes `__getitems__` on."""
    if type(dataset).__name__ == "Subset" and type(dataset).__module__.startswith("torch."):
        return _fetches_singly(dataset.dataset)
    return not getattr(dataset, "__getitems__", None)


class TimedFetcher:
    """Wraps torch's fetcher, which still does all of the work."""

    def __init__(self, fetcher: Any, meter: FetchMeter) -> None:
        self._fetcher = fetcher
        self._meter = meter
        self._batched = fetcher.auto_collation
        self._collate = fetcher.collate_fn
        self._dataset = fetcher.dataset
        by_index = "dataset_iter" not in attributes(fetcher)
        singly = by_index and (not self._batched or _fetches_singly(fetcher.dataset))
        self._items = _TimedItems(fetcher.dataset, meter) if singly else fetcher.dataset

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_fetcher"), name)

    def fetch(self, index: Any) -> Any:
        meter = self._meter
        outer, current.channel = current.channel, meter.channel
        began = perf_counter_ns()
        meter.channel.busy[threading.get_ident()] = meter.name, began
        try:
            weight = 0 if meter.channel.link.lost else meter.weight()
            return self._timed_fetch(index, weight) if weight else self._light_fetch(index)
        except StopIteration:
            meter.batches -= 1
            raise
        except Exception as error:
            self._name_failure(error)
            raise
        finally:
            meter.channel.busy.pop(threading.get_ident(), None)
            meter.channel.add_slice(meter.name, "fetch", began)
            if meter.worker is not None and meter.batches <= _SEPARATE_SLICES:
                meter.channel.link.guarded(meter.channel.flush_work)
            current.channel = outer

    def _light_fetch(self, index: Any) -> Any:
        """A rare slow sample would slip between the timed batches."""
        fetcher, meter = self._fetcher, self._meter
        if meter.channel.link.lost or not meter.times_every_sample:
            return fetcher.fetch(index)
        fetcher.dataset = self._items
        try:
            return fetcher.fetch(index)
        finally:
            fetcher.dataset = self._dataset

    def _timed_fetch(self, index: Any, weight: int) -> Any:
        meter, fetcher = self._meter, self._fetcher
        fetch = Span(meter.channel, "fetch", calls=0, weight=weight)

        def collate(samples: Any) -> Any:
            fetch.calls = len(samples) if self._batched and type(samples) is list else 1
            if (prints := meter.fingerprints) and prints.wanted:
                meter.channel.link.guarded(lambda: prints.take(samples if self._batched else [samples]))
            with Span(meter.channel, "collate", weight=weight):
                return self._collate(samples)

        lists = [(attributes(compose), attributes(compose).get("transforms")) for compose in meter.composes]
        stand_ins = [
            (held, own, TimedTransforms(own, meter.channel, weight))
            for held, own in lists
            if type(own) in (list, tuple)
        ]
        for held, _, stand_in in stand_ins:
            held["transforms"] = stand_in
        fetcher.dataset, fetcher.collate_fn = self._items, collate
        before = effort.Effort.now()
        try:
            with fetch:
                return fetcher.fetch(index)
        finally:
            fetcher.dataset, fetcher.collate_fn = self._dataset, self._collate
            before.account(meter.channel, weight)
            cost = _BATCH_COST_NS + effort.COST_NS + fetch.calls * _SAMPLE_COST_NS
            for held, own, stand_in in stand_ins:
                cost += stand_in.timed * _SPAN_COST_NS
                if held.get("transforms") is stand_in:
                    held["transforms"] = own
                    stand_in.reconcile()
            meter.channel.link.guarded(lambda: meter.timed(weight, cost, fetch.calls))

    def _name_failure(self, error: Exception) -> None:
        def name() -> None:
            index, frames = None, error.__traceback__
            while frames is not None and index is None:
                if frames.tb_frame.f_globals.get("__name__") in (__name__, type(self._fetcher).__module__):
                    index = frames.tb_frame.f_locals.get("idx")
                frames = frames.tb_next
            index = None if index is None else _plain(index)
            self._meter.channel.add_failure("fetch", one_line(error), index, path_of(self._dataset, index))
            self._meter.channel.flush_work()

        self._meter.channel.link.guarded(name)
