"""Everything one process records about one loader."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import gt, lt
from time import perf_counter_ns
from types import FrameType
from typing import Any, Protocol, TypeVar

from dltui.model.histogram import Histogram
from dltui.model.order import OrderSums
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.locking import RLock
from dltui.probe.safety.source import SourceLine, query
from dltui.probe.transport.call_ledger import CallLedger
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.queue_readings import QueueReadings
from dltui.protocol import records
from dltui.protocol.counters import CounterName, Counts
from dltui.protocol.events import LoaderTraits, PackedStage, SiteName
from dltui.protocol.previews import PreviewRequest, Wish

T = TypeVar("T")
_STAGE_COARSENESS = 8
_NAMED_FAILURES_PER_FLUSH = 50
_ORDER_POINTS_PER_FLUSH = 32
_SLICES_PER_FLUSH = 256
_MAX_PENDING = 200_000
_MOST_LINES, _MOST_ORDERED_STAGES = 500, 64
_LONGEST_ERROR = 4000  # the engine shortens it once it has hidden any secrets

SpanRecord = tuple[str, int, int, int | None, int, int]
"""Stage, start, wall time, CPU time, calls, and how many such spans it stands for."""


class Gauge(Protocol):
    """Something read from the probe's thread, such as a queue."""

    def sample(self) -> None: ...

    def report(self, reporter: Reporter) -> None: ...


class Reporter:
    def __init__(self, connection: Connection, key: str) -> None:
        self.connection = connection
        self.key = key
        self.measuring = False
        self._measuring_since = 0
        self.forget()
        connection.reporters.append(self)

    def forget(self) -> None:
        """Start empty, as a forked child must: what it inherited is its parent's to report."""
        self.lock = RLock()
        self.calls = CallLedger()
        self.before_calls: Callable[[records.Calls | None], None] = lambda _: None
        """It is run at each report, with the calls that are about to be sent."""
        self.on_preview_wanted: Callable[[Wish], None] = lambda _: None
        self.gauges: list[Gauge] = []
        self.stack_readers: list[Callable[[], None]] = []
        """They alone may read `connection.stacks`, and must take no lock and make no system call."""
        self.lane_readers: list[Callable[[], None]] = []
        self.busy: dict[int, tuple[str, int]] = {}
        """The threads that are loading now: what each is called, and when it began."""
        self.drawing: int | None = None
        """The thread that is in the sampler now."""
        self.drawing_ns = self._drawing_told_ns = 0
        """All the time in the sampler, but for each epoch's first draw."""
        self.loads_in_consumer = False
        """Whether to take the consumer for loading at any time, where its calls are too fast to mark each one."""
        self.is_in_loading_call: Callable[[], bool] = lambda: False
        """For a job's loader that loads within its calls. Plain calls leave no mark in `busy`."""
        self.has_stages = False
        """Whether its framework names the stage that each thread is in."""
        self.unmarked_threads: Callable[[], Mapping[int, str]] = dict
        """Threads that load without passing a hook, each with its stage. They are sampled while in the user's code."""
        self.unhooked_stage: Callable[[Sequence[FrameType]], tuple[str, int] | None] | None = None
        """For hooks that may be off: the stage that a thread is in, and how many of its innermost frames are in it."""
        self._stacks: list[tuple[str, int]] = []
        self._stage_order: list[str] = []
        self._told_lines: set[SourceLine] = set()
        self._timeline: list[tuple[str, str, int, int]] = []
        self._spans: list[SpanRecord] = []
        self._failures: list[records.Failure] = []
        self._counts: list[tuple[CounterName, float]] = []
        self._arrivals: list[Sequence[int] | int | None] = []
        self._position = self._batch_indices = 0
        self._has_labels = False
        self._levels: dict[str, tuple[int, int]] = {}
        self._readings = QueueReadings()
        self._epochs: list[int] = []
        self._epoch_starts: list[int] = []

    def emit(self, record: records.Record) -> None:
        self.connection.send(record, self.key)

    def notice(self, text: str) -> None:
        self.emit({"type": "notice", "text": text})

    def ask_for_preview(self, request: PreviewRequest) -> None:
        if request["reporter"] == self.key:
            self.on_preview_wanted(request["wish"])

    def remove_gauge(self, gauge: Gauge) -> None:
        """Another thread may have removed it already."""
        with ignoring(ValueError):
            self.gauges.remove(gauge)

    def add_span(self, record: SpanRecord) -> None:
        if len(self._spans) < _MAX_PENDING:
            self._spans.append(record)
        if not self.connection.running:
            self.connection.start()

    def add_failure(self, stage: str, error: str, index: int | str | None = None, path: str | None = None) -> None:
        if len(self._failures) < _MAX_PENDING:
            failure: records.Failure = {
                "at": perf_counter_ns(),
                "stage": stage,
                "error": error[:_LONGEST_ERROR],
                "index": index,
                "path": path,
            }
            self._failures.append(failure)
        self.connection.start()

    def add_count(self, name: CounterName, amount: float) -> None:
        if len(self._counts) < _MAX_PENDING:
            self._counts.append((name, amount))

    def add_stack(self, key: str, weight: int) -> None:
        self._stacks.append((key, weight))

    def tell_of(
        self,
        *lines: SourceLine,
        sites: Mapping[SiteName, SourceLine | None] | None = None,
        traits: LoaderTraits | None = None,
        loads: records.Body | None = None,
    ) -> None:
        """Send what is known of the loader. The engine adds each line's text, and the site at which `loads` returns."""
        found = {name: line for name, line in (sites or {}).items() if line}
        new = {*lines, *found.values()} - self._told_lines if len(self._told_lines) < _MOST_LINES else set()
        self._told_lines |= new
        if new or found or traits:
            names = {name: line.name for name, line in found.items()}
            source = query(new, found.get("iterated"), loads)
            self.emit({"type": "setup", "traits": traits or {}, "sites": names, "code": {}, "source": source})

    def add_slice(self, track: str, name: str, start: int) -> None:
        """Something that has just ended, for the trace."""
        if len(self._timeline) < _SLICES_PER_FLUSH:
            self._timeline.append((track, name, start, perf_counter_ns() - start))

    def set_level(self, name: str, items: int, capacity: int) -> None:
        self._levels[name] = items, capacity

    def add_arrivals(self, indices: Sequence[int] | None, are_labels: bool = False) -> None:
        """The indices of a batch as it arrives, or failing those its labels; None starts an epoch."""
        if indices:
            self._has_labels = are_labels
        if len(self._arrivals) < _MAX_PENDING:
            self._arrivals.append(indices)

    def skip_arrivals(self, batches: int) -> None:
        """These were as large as the last one, and their indices were not read."""
        if len(self._arrivals) < _MAX_PENDING:
            self._arrivals.append(batches)

    def add_epoch_start(self, ns: int, first: bool) -> None:
        """The time from `iter()` to an epoch's first item."""
        if first:
            self.emit({"type": "first_sample", "seconds": ns / 1e9})
        self._epoch_starts.append(ns)

    def add_epoch(self, ns: int) -> None:
        self._epochs.append(ns)

    def begin_measuring(self) -> None:
        """End the warm-up. Whatever was recorded so far stays apart."""
        with self.lock:
            self.flush(final=True)
            self.measuring = True
            self._measuring_since = perf_counter_ns()
            self.connection.send({"type": "measuring"}, self.key, self._measuring_since)

    def read_stacks(self) -> None:
        for read in self.stack_readers:
            self.connection.guarded(read)

    def sample(self) -> None:
        for name, reading in tuple(self._levels.items()):
            self._readings.add(name, *reading)
        for gauge in tuple(self.gauges):
            self.connection.guarded(gauge.sample)

    def read_lanes(self) -> None:
        for read in self.lane_readers:
            read()

    def flush(self, final: bool = False) -> None:
        with self.lock:
            calls = self.calls.take(not self.measuring, final)
            self.before_calls(calls)
            if calls:
                self.emit(calls)
            self.flush_work()
            self._flush_order()
            if slices := _take(self._timeline):
                self.emit({"type": "timeline", "slices": slices})
            whole, starts = _take(self._epochs), _take(self._epoch_starts)
            if self.measuring and (whole or starts):
                self.emit({"type": "epochs", "whole": (len(whole), sum(whole)), "starts": (len(starts), sum(starts))})
            if queues := self._readings.take():
                self.emit({"type": "queues", "queues": queues})
            for gauge in tuple(self.gauges):
                try:
                    gauge.report(self)
                except Exception as error:
                    self.remove_gauge(gauge)
                    self.connection.report_fault(error)

    def flush_work(self) -> None:
        """Report stages, counts and failures up to now, as one slice of time."""
        with self.lock:
            spans = _take(self._spans)
            counts = _take(self._counts)
            failures = _take(self._failures)
            if drawn := self.drawing_ns - self._drawing_told_ns:
                self._drawing_told_ns += drawn
                counts.append(("sampler.wall", drawn))
            if failures:
                for failure in failures[_NAMED_FAILURES_PER_FLUSH:]:
                    failure.update({"error": None, "index": None, "path": None})
                self.emit({"type": "failures", "failures": failures})
            stacks = Counter[str]()
            for key, weight in _take(self._stacks):
                stacks[key] += weight
            if not (spans or counts or stacks):
                return
            totals: Counts = {}
            for name, amount in counts:
                totals[name] = totals.get(name, 0) + amount
            spans.sort(key=lambda span: span[1])
            self._note_stage_order(spans)
            spans = [span for span in spans if span[1] >= self._measuring_since]
            since = spans[0][1] if spans else perf_counter_ns()
            self.emit(
                {"type": "work", "since": since, "stages": _sum_stages(spans), "counts": totals, "stacks": stacks}
            )

    def _note_stage_order(self, spans: list[SpanRecord]) -> None:
        """A report that counts may begin in mid-batch, so the order is taken from the very first ones."""
        order = list(dict.fromkeys([*self._stage_order, *(span[0] for span in spans)]))[:_MOST_ORDERED_STAGES]
        if order != self._stage_order:
            self._stage_order = order
            self.emit({"type": "setup", "traits": {"stage_order": order}, "sites": {}, "code": {}})

    def _flush_order(self) -> None:
        sums = OrderSums()
        points = []
        ups = 0
        downs = 0
        steps = 0
        for indices in _take(self._arrivals):
            if indices is None:
                self._position = 0
            elif isinstance(indices, int):
                self._position += indices * self._batch_indices
            elif indices:
                self._batch_indices = len(indices)
                sums.merge(OrderSums.of(self._position, indices))
                ups, downs = ups + sum(map(lt, indices, indices[1:])), downs + sum(map(gt, indices, indices[1:]))
                steps += len(indices) - 1
                stride = max(1, len(indices) // 8)
                points += [(self._position + at, indices[at]) for at in range(0, len(indices), stride)]
                self._position += len(indices)
        if sums.n and self.measuring:
            points = [] if self._has_labels else points[:: -(-len(points) // _ORDER_POINTS_PER_FLUSH)]
            turns: Counts = {"order.ups": ups, "order.downs": downs, "order.steps": steps}
            self.emit(
                {"type": "order", "sums": sums.pack(), "points": points, "labels": self._has_labels, "counts": turns}
            )


def _take(items: list[T]) -> list[T]:
    """Empty a list that other threads append to, losing nothing."""
    taken = items[:]
    del items[: len(taken)]
    return taken


def _sum_stages(spans: list[SpanRecord]) -> list[PackedStage]:
    stages: dict[str, list[Any]] = {}
    for name, _, wall, cpu, calls, weight in spans:
        stage = stages.get(name) or stages.setdefault(name, [name, 0, 0, None, []])
        stage[1] += calls * weight
        stage[2] += wall * weight
        if cpu is not None:
            stage[3] = (stage[3] or 0) + cpu * weight
        if calls == 1:
            stage[4].append(wall)
    return [
        (name, calls, wall, cpu, Histogram.of(times, _STAGE_COARSENESS).pack())
        for name, calls, wall, cpu, times in stages.values()
    ]
