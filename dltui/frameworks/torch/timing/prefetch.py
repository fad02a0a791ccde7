"""The state of a DataLoader's prefetched batches, read from its iterator's private fields."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from time import perf_counter_ns, thread_time_ns
from types import SimpleNamespace
from typing import Any, NamedTuple

from dltui.frameworks.torch import losses
from dltui.probe.measure.sampling import Sampling
from dltui.probe.safety import insides
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.patching import transparent
from dltui.probe.transport.queue_readings import QueueReadings
from dltui.probe.transport.reporter import Reporter

# That is what timing a batch costs a consumer whose step has just emptied the caches.
_COST_NS = 100_000
_BUDGET = 0.0007
_LONGEST_STRIDE = 16
_STATES = ("loading", "held", "ready")
_FIELDS = (
    *("_task_info", "_workers_status", "_worker_result_queue", "_data_queue"),
    *("_rcvd_idx", "_shutdown", "_prefetch_factor", "_num_workers"),
)


class Buffer(NamedTuple):
    """The batches that have been asked for ahead."""

    loading: int
    held: int
    ready: int
    capacity: int
    workers: int


def batch_states(iterator: Any) -> tuple[int, int, int]:
    """How many batches are loading, finished but held behind an earlier one, and ready to be taken."""
    tasks = dict(iterator._task_info)
    insides.require(all(len(task) in (1, 2) for task in tasks.values()), "it keeps its tasks in another form")
    live = iterator._workers_status
    arrived = sum(len(task) == 2 for task in tasks.values())
    asked = sum(len(task) == 1 and live[task[0]] for task in tasks.values())
    queues = {id(queue): queue for queue in (iterator._worker_result_queue, iterator._data_queue)}
    in_transit = min(asked, sum(queue.qsize() for queue in queues.values()))
    next_in_line = 0
    while len(tasks.get(iterator._rcvd_idx + next_in_line, ())) == 2:
        next_in_line += 1
    return asked - in_transit, arrived - next_in_line, in_transit + next_in_line


class PrefetchGauge:
    def __init__(self) -> None:
        self.iterator: weakref.ref[Any] | None = None
        self.read_instead: Callable[[], Buffer | None] = lambda: None
        """It gives the buffer while a change has other workers load the batches."""
        self._proxy: Any = None
        self._active_counts: list[int] = []
        self._readings = QueueReadings()

    def follow(self, iterator: Any) -> None:
        self.iterator, self._proxy = weakref.ref(iterator), weakref.proxy(iterator)
        with insides.needed_for(losses.BUFFER):
            insides.require_fields(iterator, *_FIELDS)

    def read(self) -> Buffer | None:
        # This thread never holds the iterator itself: if it held the last reference, the workers would be stopped here.
        held: dict[str, Any] = {}
        with ignoring(ReferenceError, AttributeError):
            held = self._proxy.__dict__.copy()
        if held.get("_shutdown", True) or not held.keys() >= set(_FIELDS):
            return None
        with insides.needed_for(losses.BUFFER):
            iterator = SimpleNamespace(**{name: held[name] for name in _FIELDS})
            capacity = iterator._prefetch_factor * iterator._num_workers
            return Buffer(*batch_states(iterator), capacity, sum(iterator._workers_status))
        return None

    def sample(self) -> None:
        if buffer := self.read_instead() or self.read():
            self._active_counts.append(buffer.workers)
            for name in _STATES:
                self._readings.add(name, getattr(buffer, name), buffer.capacity)

    def report(self, reporter: Reporter) -> None:
        if not self._readings:
            self.sample()
        counts, self._active_counts = self._active_counts, []
        if counts and reporter.measuring:
            reporter.add_count("workers.readings", len(counts))
            reporter.add_count("workers.active", sum(counts))
        if queues := self._readings.take():
            queues[-1]["feeds_consumer"] = True
            reporter.emit({"type": "queues", "queues": queues})


def time_receiving(queue: Any, reporter: Reporter, pins: bool) -> None:
    """Time reading and unpickling a batch, from the moment that it is there to be read.

    With `pins`, torch's pin thread does the reading. All that it does between two reads is to pin the batch.
    Once a trial is no longer young, a fast loader has only some of its batches timed.
    """
    poll = queue._poll
    get = type(queue).get
    owner = weakref.ref(queue)
    began = [0, 0]
    received = [0, 0]
    sampling = Sampling(_BUDGET, _LONGEST_STRIDE)
    untimed = weight = 0

    def add_span(name: str, since: list[int]) -> None:
        cpu, wall = thread_time_ns() - since[1], perf_counter_ns() - since[0]
        reporter.add_span((name, since[0], wall, max(0, min(cpu, wall)), 1, weight))

    def note_received() -> None:
        nonlocal untimed, weight
        weight = sampling.next_weight(must_be_timed=True)
        add_span("receive", began)
        sampling.note_cost(weight, _COST_NS)
        untimed = 0 if reporter.connection.is_young else sampling.untimed_ahead
        if pins:
            received[:] = perf_counter_ns(), thread_time_ns()

    @transparent
    def timed_poll(*args: Any) -> bool:
        readable = poll(*args)
        if not untimed:
            began[:] = perf_counter_ns(), thread_time_ns()
        return readable

    @transparent
    def timed_get(*args: Any, **kwargs: Any) -> Any:
        nonlocal untimed
        if received[0]:
            add_span("pin", received)
        began[0] = received[0] = 0
        message = get(owner(), *args, **kwargs)
        if type(message) is tuple and message and type(message[0]) is int:
            if untimed:
                untimed, sampling.calls = untimed - 1, sampling.calls + 1
            elif began[0]:
                note_received()
        return message

    queue._poll, queue.get = timed_poll, timed_get
