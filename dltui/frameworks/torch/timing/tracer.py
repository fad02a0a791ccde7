"""Choosing which samples of a dataset are traced, within a budget of time, and reporting what they showed."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, Literal, TypeVar

from dltui.frameworks.torch.timing.dataset_inspection import generators_of, size_hint
from dltui.probe.measure.sizes import size_of
from dltui.probe.measure.thread_times import ThreadTimes
from dltui.probe.safety.inspecting import are_all_ints, length_of
from dltui.probe.safety.patching import transparent
from dltui.probe.safety.tracers import is_anyone_tracing
from dltui.probe.tracing.digests import Digest
from dltui.probe.tracing.steps import Site
from dltui.probe.tracing.trace import Trace
from dltui.probe.transport.reporter import Reporter

T = TypeVar("T")
Unit = Literal["sample", "collate"]

_EAGER_NS = 8 * 10**9
_LONGEST_EAGER_NS = 45 * 10**9
_ENOUGH_TRACES = 16
"""A new trial is traced eagerly for a while, and for longer if its samples are so slow that it has few traces."""
_EAGER_BUDGET, _CALM_BUDGET = 0.007, 0.002
_FIRST_BUDGET = 0.03
"""It holds until there are enough traces, and for `_EAGER_NS` at most. A short run would otherwise show nothing."""
_RESERVE_NS = 30_000_000
"""What may be spent at once as a trial begins, and what second visits may overdraw."""
_LEAST_FETCHES = 3
"""So many are traced whatever the earlier ones have cost, since it takes three results to see one recur."""
_HIDDEN_COST = 0.01  # Python runs its slower loop under a hook, which no clock of the probe's can tell.
_HIDDEN_COST_OF_LOOPS = 0.5  # Long loops take 1.2 to 3 times as long. This counts once the eager traces are over.
_LEAST_FETCH_NS = 500_000
_SLOW_FETCH_NS = 25_000_000
_MOST_IN_A_FETCH, _MOST_IN_A_ROW = 4, 2
_REVISITED = 8
_GOLDEN = 0.6180339887
_BUILT_IN = ("dltui.kinds.", "dltui.datasets.", "dltui.workloads.")

_have_been_eager: weakref.WeakSet[Reporter] = weakref.WeakSet()
"""A loader that is given a new dataset for each epoch is traced eagerly only once."""


def _is_compiling() -> bool:
    """Whether this is a call within a function that torch.compile has wrapped."""
    frames = getattr(getattr(sys.modules["torch"]._C, "_dynamo", None), "eval_frame", None)
    callback = getattr(frames, "get_eval_frame_callback", None)
    return callback is not None and callback() is not None


class Tracer:
    """The same few indices are traced in every epoch and by every worker, so that second visits meet."""

    def __init__(self, reporter: Reporter, dataset: Any) -> None:
        self.is_off = type(dataset).__module__.startswith(_BUILT_IN)  # These time and count their own stages.
        self.find_dataset: Callable[[], Any] = lambda: None
        self.untraced_ns = 0
        """What the last load that was followed would have taken otherwise. It is 0 if that is unknown."""
        self.added_ns = 0
        """All the time that tracing has added to the loading."""
        self._reporter = reporter
        self._roots = {"sample": Site("sample"), "collate": Site("collate")}
        self._length = 0
        self._revisited: frozenset[int] = frozenset()
        self._credit = 0.0
        self._looked_at = self._turn = self._traces = self._fetches_on_credit = 0
        self._eager_since: int | None = None
        self._is_eager = True
        self._had_credit = self._is_among_the_first = False
        self._in_a_row = 0

    @property
    def may_trace(self) -> bool:
        return not (self.is_off or is_anyone_tracing() or _is_compiling())

    def _earn(self, is_new: bool) -> None:
        now = perf_counter_ns()
        if not self._looked_at:
            is_eager = is_new and self._reporter not in _have_been_eager
            _have_been_eager.add(self._reporter)
            self._eager_since = now if is_eager else None
            self._credit = _RESERVE_NS if is_eager else -1.2 * _RESERVE_NS
        else:
            has_enough = self._traces >= _ENOUGH_TRACES
            age = math.inf if self._eager_since is None else now - self._eager_since
            is_eager = age < (_EAGER_NS if has_enough else _LONGEST_EAGER_NS)
            budget = _EAGER_BUDGET if is_eager else _CALM_BUDGET
            if age < _EAGER_NS and not has_enough:
                budget = _FIRST_BUDGET
            self._credit = min(_RESERVE_NS, self._credit + budget * (now - self._looked_at))
            if is_eager and self._fetches_on_credit < _LEAST_FETCHES:
                self._credit = _RESERVE_NS
        self._looked_at, self._is_eager = now, is_eager

    def _second_visits(self, indices: Any) -> list[int]:
        """The positions of those indices that are always traced."""
        if type(indices) is not list or not are_all_ints(indices):
            return []
        if (length := max(indices) + 1) > self._length:
            self._length = length
            stride = 1 << (length // _REVISITED).bit_length()
            self._revisited = frozenset(range(stride - 1, length, stride))
        return [indices.index(each) for each in self._revisited.intersection(indices)]

    def choose(self, indices: Any, fetch_ns: float, is_new: bool) -> set[int]:
        """Positions in the batch. Never are all fetches traced, as those that are go untimed."""
        if self.is_off or fetch_ns < _LEAST_FETCH_NS:
            return set()
        self._earn(is_new)
        in_a_row, self._in_a_row = self._in_a_row, 0
        if self._credit < -_RESERVE_NS or in_a_row >= _MOST_IN_A_ROW:
            return set()
        chosen = self._second_visits(indices)[:_MOST_IN_A_FETCH]
        count = len(indices) if type(indices) is list else 1
        self._had_credit = self._credit > 0
        if self._had_credit:
            for _ in range(min(_MOST_IN_A_FETCH, 1 + int(fetch_ns / _SLOW_FETCH_NS))):
                self._turn += 1
                chosen.append(int(self._turn * _GOLDEN % 1 * count))
        if not (chosen and self.may_trace):
            return set()
        self._in_a_row = in_a_row + 1
        self._fetches_on_credit += self._had_credit
        self._is_among_the_first = self._is_eager and self._fetches_on_credit <= _LEAST_FETCHES
        return set(chosen)

    def wants_collating(self, collate: Any) -> bool:
        """Torch's own function only puts the samples together."""
        own = sys.modules["torch.utils.data"]
        return self._had_credit and collate is not own.default_collate and collate is not own.default_convert

    def _new_trace(self, unit: Unit) -> Trace | None:
        self.untraced_ns = 0
        is_due = unit == "collate" and self._is_among_the_first  # Its samples may have used up the credit.
        if (self._credit <= -_RESERVE_NS and not is_due) or self.is_off or is_anyone_tracing():
            return None
        return Trace(self._roots[unit], generators_of(self.find_dataset()).values(), self.fail)

    def fail(self, error: Exception) -> None:
        self._reporter.connection.report_fault(error)
        self.is_off = True

    def guarded(self, action: Callable[..., T], *args: Any) -> T | None:
        """A fault ends the tracing, as it would come again with each sample, and at a cost that is not counted."""
        try:
            return action(*args)
        except Exception as error:
            self.fail(error)
            return None

    @transparent
    def follow(
        self, unit: Unit, load: Callable[[Any], Any], argument: Any, index: Any = None, batch: Any = None
    ) -> Any:
        """`load` must add no frame of its own. If it handles several samples, `batch` has an entry for each."""
        began = ThreadTimes.now()
        samples = self.guarded(length_of, batch) or 1
        trace = self.guarded(self._new_trace, unit)
        if trace is None:
            return load(argument)
        try:
            trace.start()
            result = load(argument)
        finally:
            trace.release()
            self.is_off |= trace.met_compiler
        self.guarded(self._report, trace, unit, result, index, samples, began)
        return result

    def _report(self, trace: Trace, unit: Unit, result: Any, index: Any, samples: int, began: ThreadTimes) -> None:
        steps = trace.finish()
        delivered = Digest()
        delivered.add(result)
        if not (self.is_off or trace.met_fragile_code):
            self._reporter.tell_of(*(line for _, line in steps if line))
            self._reporter.emit(
                {
                    "type": "trace",
                    "unit": unit,
                    "index": index if type(index) is int else None,
                    "samples": samples,
                    "length": self._length or size_hint(self.find_dataset()),
                    "delivered": 0 if delivered.opaque else round(size_of(result).bytes),
                    "image": trace.images.largest,
                    "steps": [step for step, _ in steps],
                }
            )
        hidden_share = _HIDDEN_COST_OF_LOOPS if trace.has_run_much_python and not self._is_eager else _HIDDEN_COST
        self._credit -= _cost_ns(trace, began, hidden_share)
        self._traces += 1
        self.untraced_ns = trace.ns
        self.added_ns += max(0, perf_counter_ns() - began.wall - trace.ns)


def _cost_ns(trace: Trace, began: ThreadTimes, hidden_share: float) -> float:
    """The time in which the hooks only waited for a core was another process's gain."""
    now = ThreadTimes.now()
    computed, delay = now.own_cpu - began.own_cpu, (now.delay or 0) - (began.delay or 0)
    added = (now.wall - began.wall - trace.ns) * computed / max(computed + delay, 1)
    return added + hidden_share * computed


class TracedStream:
    """An iterable dataset's iterator, as a copy of torch's fetcher sees it."""

    def __init__(self, tracer: Tracer, samples: Any, positions: set[int]) -> None:
        self._tracer = tracer
        self._samples = samples
        self._positions = positions
        self._position = -1

    @transparent
    def __next__(self) -> Any:
        self._position += 1
        if self._position in self._positions:
            return self._tracer.follow("sample", next, self._samples)
        return next(self._samples)
