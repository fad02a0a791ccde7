"""Timing what a DataLoader does to make one batch, in a worker or in the consumer's own process."""

from __future__ import annotations

import heapq
import math
import operator
import os
import weakref
from collections.abc import Callable
from functools import partial
from threading import get_ident
from time import perf_counter_ns
from types import FunctionType
from typing import Any

from dltui.frameworks.torch.spec import FETCHERS
from dltui.frameworks.torch.timing.dataset_inspection import path_of
from dltui.frameworks.torch.timing.fetcher_copy import can_be_copied, fetch_with_copy
from dltui.frameworks.torch.timing.fingerprints import Fingerprints
from dltui.frameworks.torch.timing.rewrites import RewriteWatch
from dltui.frameworks.torch.timing.shared_files import InheritedFiles
from dltui.frameworks.torch.timing.tracer import TracedStream, Tracer
from dltui.frameworks.torch.timing.transforms import TransformTimer
from dltui.model.histogram import Histogram
from dltui.probe.measure import thread_times
from dltui.probe.measure.contents import ContentsReader
from dltui.probe.measure.lanes import LaneGauge
from dltui.probe.measure.reads import ReadMeter
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.spans import Span, current
from dltui.probe.safety import insides
from dltui.probe.safety.faults import frames_of, is_from_signal_handler
from dltui.probe.safety.inspecting import attributes, class_attribute, describe_error, text_of, whole_number
from dltui.probe.safety.patching import hide_hooks, transparent
from dltui.probe.safety.read_counts import bytes_read
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import CONSUMER

_SPAN_COST_NS = 2000
# After work that has emptied the caches, a span takes ten times as long. Together they add up to 5% to a fetch.
_COLD_SPAN_COST_NS, _MOST_SPANS_SHARE = 20_000, 0.05
_STAGES_BUDGET, _LONGEST_STAGES_STRIDE = 0.002, 24
_SAMPLE_COST_NS = 400
_BATCH_COST_NS = 8000
_NOTE_COST_NS, _MOST_QUICK = 1000, 31
_LONGEST_STRIDE = 4000
_SEPARATE_SLICES = 24  # a worker's first batches are reported one by one, so that warm-up can be cut off exactly
_SLOWEST_PER_FLUSH = 4
_SLOW_NS, _SLOW_TIMES = 50_000_000, 4
_NONE_SLOW = 1_000_000, None, None  # a sample under a millisecond is not worth a look at its path
_EAGER_GENERATIONS = 4  # Workers that start anew for each epoch must not trace eagerly for ever.
_MOSTLY_LOADING = 0.8  # The time of a traced sample is known only if the tracing added little to it.
_LONGEST_INDEX = 4000  # the engine shortens it once it has hidden any secrets
_PLAIN_LOOKUPS = [kind.__getattribute__ for kind in (object, list, tuple, range, dict)]


class FetchMeter:
    """One process's view of one dataset's fetches. It outlives the fetchers, which last an epoch."""

    def __init__(
        self, reporter: Reporter, dataset: Any, budget: float, worker: int | None = None, is_added: bool = False
    ) -> None:
        self.reporter = reporter
        self._is_added = is_added
        self.find_dataset: Callable[[], Any] = lambda: None
        """Gives None once the job has let go of it. A reference from here would keep its memory and files in use."""
        self.worker = worker
        self.name = CONSUMER if worker is None else f"worker {worker}"
        self.sampling = Sampling(budget, _LONGEST_STRIDE)
        self.stage_sampling = Sampling(_STAGES_BUDGET, _LONGEST_STAGES_STRIDE)
        """Of the timed fetches, those whose stages are timed too. While a trial is young, that is all of them."""
        self.sample_times: list[tuple[int, int, Any]] = []
        self.batch_times: list[tuple[int, int]] = []
        self.contents = ContentsReader(reporter, worker)
        self.reads = ReadMeter(reporter)
        self.inherited_files: InheritedFiles | None = None
        self.slowest: tuple[int, int | str | None, str | None] = _NONE_SLOW
        """Time, index and path of the slowest sample since the last report, as the dataset may be gone by the next."""
        self.transforms = TransformTimer(dataset, reporter)
        self.tracer = Tracer(reporter, dataset)
        self.rewrites = RewriteWatch(reporter, is_in_consumer=worker is None)
        self.rewrites.is_off = self.tracer.is_off  # The built-in datasets change nothing.
        self.tracer.is_off |= self.transforms.has_compiled_code
        self.fingerprints: Fingerprints | None = None
        self.times_every_sample = False
        self.memory_at_fork: int | None = None
        self.quick_fetches = self.samples_in_a_fetch = 0
        self.usual_weight = 1
        """That of sampled spans in a fetch whose stages are not timed."""
        self.fetched_ns = 0
        """All the time in fetches that have ended."""
        self._slow: list[tuple[int, int]] = []
        reporter.gauges.append(self)
        if worker is not None:
            LaneGauge(self.name, self._busy_ns, self._take_slow).watch(reporter)

    def _busy_ns(self, now: int) -> int:
        return self.fetched_ns + sum(max(0, now - began) for _, began in tuple(self.reporter.busy.values()))

    @property
    def _slow_ns(self) -> float:
        """A fetch is slow beside the others, once there are a few."""
        calls = self.sampling.calls
        if calls > _SLOW_TIMES:
            return max(_SLOW_NS, _SLOW_TIMES * self.fetched_ns / calls)
        return math.inf

    def _take_slow(self) -> list[tuple[int, int]]:
        now = perf_counter_ns()
        slow = self._slow
        self._slow = []
        return slow + [(began, now) for _, began in tuple(self.reporter.busy.values()) if now - began > self._slow_ns]

    def choose_traced(self, indices: Any) -> set[int]:
        """The positions in the next batch that are to be traced."""
        calls = self.sampling.calls
        if not calls:  # The first fetch imports modules and fills caches.
            return set()
        is_new = self.fingerprints is None or self.fingerprints.generation < _EAGER_GENERATIONS
        return self.tracer.guarded(self.tracer.choose, indices, self.fetched_ns / calls, is_new) or set()

    def note_sample(self, ns: int, start: int, index: Any) -> None:
        self.sample_times.append((ns, start, index))
        if self.reads.follows_samples:
            self.reporter.connection.guarded(self.reads.end_sample)
        if ns > self.slowest[0]:
            self.reporter.connection.guarded(partial(self.note_slowest, ns, index))

    def next_weight(self) -> int:
        wants_prints = self.fingerprints is not None and self.fingerprints.wanted
        return self.sampling.next_weight(must_be_timed=wants_prints or self.reads.wants_every_fetch)

    def next_stage_weight(self, weight: int) -> int:
        """For a timed fetch of that weight."""
        is_wanted = self.reporter.connection.is_young or (self.fingerprints is not None and self.fingerprints.wanted)
        self.stage_sampling.calls += weight - 1
        return self.stage_sampling.next_weight(must_be_timed=is_wanted)

    def allow_quick_fetches(self) -> None:
        """Let most fetches go untimed, if the consumer makes them in microseconds. Stacks still show them."""
        if self.worker is None and not self.sampling.can_afford(_NOTE_COST_NS):
            self.quick_fetches = min(self.sampling.untimed_ahead, _MOST_QUICK)
            self.sampling.calls += self.quick_fetches
            self.contents.sampling.calls += self.quick_fetches

    def note_slowest(self, ns: int, index: Any) -> None:
        self.slowest = ns, _plain(index), path_of(self.find_dataset(), _plain(index))

    def _path_of(self, index: int | str) -> str | None:
        _, slowest, path = self.slowest
        if index == slowest:
            return path
        return path_of(self.find_dataset(), index)

    def sample(self) -> None:
        self.reads.look()

    def report(self, reporter: Reporter) -> None:
        reporter.connection.guarded(self.reads.report)
        times, self.sample_times = self.sample_times, []
        batches, self.batch_times = self.batch_times, []
        if self.worker is not None and batches and max(batches)[0] > (slow_ns := self._slow_ns):
            self._slow = [(began, began + ns) for ns, began in batches if ns > slow_ns]
        if times or batches:
            worst = heapq.nlargest(_SLOWEST_PER_FLUSH, times, key=lambda timing: timing[0])
            slowest = [(ns, _plain(index), self._path_of(_plain(index))) for ns, _, index in worst]
            self.slowest = _NONE_SLOW
            packed = Histogram.of((timing[0] for timing in times), 8).pack()
            reporter.emit(
                {
                    "type": "samples",
                    "since": (batches or times)[0][1],
                    "times": packed,
                    "batch_times": Histogram.of((ns for ns, _ in batches), 8).pack(),
                    "slowest": slowest,
                }
            )
        if self.worker is not None:
            busy, memory = bool(reporter.busy), thread_times.anonymous_bytes()
            reporter.emit(
                {
                    "type": "worker",
                    "id": self.worker,
                    "pid": os.getpid(),
                    "batches": self.sampling.calls - busy,
                    "busy": busy,
                    "is_added": self._is_added,
                    "allocated": None
                    if memory is None or self.memory_at_fork is None
                    else memory - self.memory_at_fork,
                }
            )


def _plain(index: Any) -> int | str:
    number = whole_number(index)
    if number is not None:
        return number
    return text_of(index)[:_LONGEST_INDEX]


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
        if _passes_batches_on(self._dataset):
            return None
        return self._dataset.__getitems__

    @transparent
    def __getitem__(self, idx: Any) -> Any:
        start = perf_counter_ns()
        item = self._dataset[idx]
        self._meter.note_sample(perf_counter_ns() - start, start, idx)
        return item


class _TracedItems(_TimedItems):
    """Likewise, in a fetch of which some samples are traced."""

    def __init__(self, dataset: Any, meter: FetchMeter, tracer: Tracer, positions: set[int]) -> None:
        super().__init__(dataset, meter)
        self._tracer = tracer
        self._positions, self._position = positions, -1

    @property
    @transparent
    def __getitems__(self) -> Any:
        if _passes_batches_on(self._dataset) or not (load := self._dataset.__getitems__):
            return None

        @transparent
        def load_traced(indices: Any) -> Any:
            return self._tracer.follow("sample", load, indices, batch=indices)

        return load_traced

    @transparent
    def __getitem__(self, idx: Any) -> Any:
        meter, start = self._meter, perf_counter_ns()
        self._position += 1
        if self._position not in self._positions:
            item = self._dataset[idx]
            meter.note_sample(perf_counter_ns() - start, start, idx)
            return item
        item = self._tracer.follow("sample", partial(operator.getitem, self._dataset), idx, idx)
        if self._tracer.untraced_ns > _MOSTLY_LOADING * (perf_counter_ns() - start):
            meter.note_sample(self._tracer.untraced_ns, start, idx)
        elif meter.reads.follows_samples:
            meter.reporter.connection.guarded(meter.reads.end_sample)
        return item


def time_fetches(fetcher: Any, meter: FetchMeter) -> None:
    """Torch's fetcher stays in its place and still does all of the work. Another library's is left alone."""
    if type(fetcher).__module__ == FETCHERS:
        insides.require(
            type(class_attribute(type(fetcher), "fetch")) is FunctionType, "its fetcher has no fetch method"
        )
        fetcher.fetch = _TimedFetch(fetcher, meter).fetch
        if type(fetcher.dataset).__weakrefoffset__:
            meter.find_dataset = weakref.ref(fetcher.dataset)
        else:
            holder = weakref.ref(fetcher)
            meter.find_dataset = lambda: attributes(holder()).get("dataset")
        meter.tracer.find_dataset = meter.find_dataset


class _TimedFetch:
    def __init__(self, fetcher: Any, meter: FetchMeter) -> None:
        self._fetcher = weakref.ref(fetcher)  # a cycle would keep an iterable dataset's generator from being closed
        self._meter = meter
        self._can_be_copied = can_be_copied(type(fetcher))  # type: ignore[arg-type]

    @transparent
    def fetch(self, *args: Any, **kwargs: Any) -> Any:
        meter, fetcher = self._meter, self._fetcher()
        index = args[0] if args else None
        outer = current.reporter
        began = perf_counter_ns()
        thread = get_ident()
        is_quick = meter.quick_fetches > 0
        outer_weight = current.weight
        try:
            current.reporter, current.weight = meter.reporter, meter.usual_weight
            meter.reporter.busy[thread] = meter.name, began
            if is_quick or meter.reporter.connection.lost:
                return type(fetcher).fetch(fetcher, *args, **kwargs)  # type: ignore[union-attr]
            added_ns = meter.tracer.added_ns
            visit = None if meter.rewrites.is_off else meter.rewrites.before(fetcher, index, meter.tracer)
            if kwargs or not self._can_be_copied:
                batch = self._fetch_in_one_stage(fetcher, args, kwargs)
            elif visit and visit.tracer:
                batch = self._traced_fetch(fetcher, index, visit.tracer, {visit.first_position})
            elif traced := meter.choose_traced(index):
                batch = self._traced_fetch(fetcher, index, meter.tracer, traced)
            elif weight := meter.next_weight():
                batch = self._timed_fetch(fetcher, index, weight)
            elif meter.times_every_sample:  # a rare slow sample may be in a batch that is not timed
                batch = self._fetch_with(fetcher, index, fetcher.collate_fn)  # type: ignore[union-attr]
            else:
                batch = type(fetcher).fetch(fetcher, index)  # type: ignore[union-attr]
            meter.batch_times.append((perf_counter_ns() - began - (meter.tracer.added_ns - added_ns), began))
            if visit:
                meter.reporter.connection.guarded(partial(meter.rewrites.after, fetcher, visit, batch))
            if weight := meter.contents.is_due():
                meter.reporter.connection.guarded(partial(meter.contents.look, batch, index, weight))
            return batch
        except BaseException as error:
            meter.reporter.connection.guarded(partial(self._note_failure, error))
            hide_hooks(error)
            raise
        finally:
            current.reporter, current.weight = outer, outer_weight
            meter.reporter.busy.pop(thread, None)
            if is_quick:
                meter.quick_fetches -= 1
            else:
                self._note_end(began)

    def _note_end(self, began: int) -> None:
        meter = self._meter
        meter.allow_quick_fetches()
        meter.fetched_ns += perf_counter_ns() - began
        meter.reporter.add_slice(meter.name, "fetch", began)
        if meter.inherited_files and meter.inherited_files.wanted:
            meter.reporter.connection.guarded(meter.inherited_files.check)
        if meter.worker is not None and meter.sampling.calls <= _SEPARATE_SLICES:
            meter.reporter.connection.guarded(meter.reporter.flush_work)

    @transparent
    def _fetch_with(self, fetcher: Any, index: Any, collate: Any) -> Any:
        return fetch_with_copy(fetcher, index, collate, _TimedItems(fetcher.dataset, self._meter))

    @transparent
    def _traced_fetch(self, fetcher: Any, index: Any, tracer: Tracer, positions: set[int]) -> Any:
        """It is not timed. The next fetch that is stands for it."""
        meter = self._meter
        meter.sampling.calls += 1

        @transparent
        def collate(samples: Any) -> Any:
            batch = samples if fetcher.auto_collation else [samples]
            if (prints := meter.fingerprints) and prints.wanted:
                meter.reporter.connection.guarded(partial(prints.take, batch))
            if tracer.wants_collating(fetcher.collate_fn):
                return tracer.follow("collate", fetcher.collate_fn, samples, batch=batch)
            return fetcher.collate_fn(samples)

        items = _TracedItems(fetcher.dataset, meter, tracer, positions)
        stream = TracedStream(tracer, vars(fetcher).get("dataset_iter"), positions)
        if meter.reads.wants_every_fetch:  # A gap among one worker's reads would blur their order among the others'.
            meter.reporter.connection.guarded(meter.reads.begin_fetch)
        try:
            return fetch_with_copy(fetcher, index, collate, items, stream)
        finally:
            end_reads = partial(meter.reads.end_fetch, meter.sampling.calls, meter.samples_in_a_fetch)
            meter.reporter.connection.guarded(end_reads)

    @transparent
    def _fetch_in_one_stage(self, fetcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        meter, before = self._meter, self._begin_timing()
        meter.next_weight()  # it counts the fetch
        samples = len(args[0]) if args and type(args[0]) is list else 1
        try:
            with Span(meter.reporter, "fetch", calls=samples):
                return type(fetcher).fetch(fetcher, *args, **kwargs)
        finally:
            meter.reporter.connection.guarded(partial(self._account, before, 1, samples))

    @transparent
    def _timed_fetch(self, fetcher: Any, index: Any, weight: int) -> Any:
        meter, before = self._meter, self._begin_timing()
        try:
            if stage_weight := meter.next_stage_weight(weight):
                return self._fetch_by_stages(fetcher, index, stage_weight)
            return self._fetch_with(fetcher, index, fetcher.collate_fn)
        finally:
            meter.reporter.connection.guarded(partial(self._account, before, weight, meter.samples_in_a_fetch))

    def _begin_timing(self) -> thread_times.ThreadTimes:
        meter = self._meter
        if meter.fetched_ns and meter.reads.is_due:  # The first fetch reads the modules that it imports.
            meter.reporter.connection.guarded(meter.reads.begin_fetch)
        return thread_times.ThreadTimes.now()

    @transparent
    def _fetch_by_stages(self, fetcher: Any, index: Any, weight: int) -> Any:
        meter = self._meter
        batched = fetcher.auto_collation
        read_before = bytes_read()
        began = perf_counter_ns()
        fetch = Span(meter.reporter, "fetch", calls=0, weight=weight)

        @transparent
        def collate(samples: Any) -> Any:
            fetch.calls = len(samples) if batched and type(samples) is list else 1
            if (prints := meter.fingerprints) and prints.wanted:
                meter.reporter.connection.guarded(partial(prints.take, samples if batched else [samples]))
            with Span(meter.reporter, "collate", weight=weight):
                return fetcher.collate_fn(samples)

        try:
            current.weight, current.sampled_spans = meter.usual_weight or weight, 0
            meter.transforms.start(weight)
            with fetch:
                return self._fetch_with(fetcher, index, collate)
        finally:
            meter.transforms.stop()
            meter.reporter.connection.guarded(partial(self._count_reads, read_before, weight))
            meter.reporter.connection.guarded(partial(self._account_for_stages, began, weight, fetch.calls))

    def _count_reads(self, before: int | None, weight: int) -> None:
        if before is not None and (after := bytes_read()) is not None:
            self._meter.reporter.add_count("fetch.read", (after - before) * weight)
            self._meter.reporter.add_count("fetch.read_batches", weight)

    def _account_for_stages(self, began: int, weight: int, samples: int) -> None:
        meter = self._meter
        meter.samples_in_a_fetch = samples
        cold_ns = (meter.transforms.calls + current.sampled_spans) * _COLD_SPAN_COST_NS
        spans_ns = round(min(cold_ns, _MOST_SPANS_SHARE * (perf_counter_ns() - began)))
        meter.stage_sampling.note_cost(weight, spans_ns + thread_times.COST_NS)
        meter.usual_weight = int(meter.reporter.connection.is_young)

    def _account(self, before: thread_times.ThreadTimes, weight: int, samples: int) -> None:
        meter = self._meter
        before.count_since(meter.reporter, thread_times.OF_FETCHES, weight)
        cost = _BATCH_COST_NS + thread_times.COST_NS
        cost += meter.samples_in_a_fetch * _SAMPLE_COST_NS + meter.transforms.calls * _SPAN_COST_NS
        meter.sampling.note_cost(weight, cost)
        meter.times_every_sample = meter.sampling.can_afford(meter.samples_in_a_fetch * _SAMPLE_COST_NS)
        meter.reads.end_fetch(meter.sampling.calls, samples)

    def _note_failure(self, error: BaseException) -> None:
        meter = self._meter
        if issubclass(type(error), StopIteration):
            meter.sampling.take_back()
            meter.stage_sampling.take_back()
        elif issubclass(type(error), Exception) and not is_from_signal_handler(error):
            own = [each for each in frames_of(error) if each.f_globals.get("__name__") in (__name__, FETCHERS)]
            known = [each.f_locals for each in own if "idx" in each.f_code.co_varnames]
            index = next((_plain(each["idx"]) for each in known if "idx" in each), None)
            meter.reporter.add_failure("fetch", describe_error(error), index, path_of(meter.find_dataset(), index))
            meter.reporter.flush_work()
