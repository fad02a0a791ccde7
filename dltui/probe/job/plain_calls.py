"""Most calls of a fast loader are only timed and counted. The others also look at the batch, the step and the CPU."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from dltui.probe.job.steps import StepTimer
from dltui.probe.measure.likeness import Likeness, likeness_of
from dltui.probe.measure.loader_meter import BatchSource, LoaderMeter
from dltui.probe.measure.sampling import Sampling
from dltui.probe.safety.patching import transparent

# The share of the job's time that the other calls may take. A young trial gets more, so that its verdict comes soon.
_YOUNG_BUDGET, _BUDGET = 0.01, 0.0007
_LONGEST_STRIDE = 20_000


class PlainCalls:
    """A call may be plain while `meter.calls_in_epoch < meter.plain_until`."""

    def __init__(self, meter: LoaderMeter, steps: StepTimer, source: BatchSource | None) -> None:
        self._meter = meter
        self.takes_any_batch = False
        """Whether plain calls count the samples of a batch whose make has no quicker test."""
        self._steps = steps
        self._source = source
        self._sampling = Sampling(_YOUNG_BUDGET, _LONGEST_STRIDE)
        self._cost_ns = self._samples = 0
        self._is_alike: Likeness = lambda _: False
        self._record: Callable[[tuple[int, int, int]], None] = lambda _: None
        meter.samplings += [self._sampling, steps.sampling]

    def allow_after(self, item: Any, began: int) -> None:
        """A call that was not plain, and whose own work `began` then, has given this item."""
        meter, sampling = self._meter, self._sampling
        weight = sampling.next_weight(must_be_timed=True)
        self._cost_ns += perf_counter_ns() - began - meter.last_call_ns
        if self._steps.open or not meter.is_steady:  # the next call has more to do
            return
        sampling.budget = _YOUNG_BUDGET if meter.reporter.connection.is_young else _BUDGET
        sampling.note_cost(weight, self._cost_ns)
        self._cost_ns = 0
        if sampling.untimed_ahead and (is_alike := self._likeness_of(item, meter.last_samples)):
            self._is_alike = self._source.passing_over(is_alike) if self._source else is_alike
            self._samples, self._record = meter.last_samples, meter.reporter.calls.buffer.extend
            meter.allow_plain_calls(sampling.untimed_ahead)

    def _likeness_of(self, item: Any, samples: int) -> Likeness | None:
        is_alike, count = likeness_of(item, samples), self._meter.count
        if is_alike is None and self.takes_any_batch:
            return lambda batch: count(batch) == samples
        return is_alike

    @transparent
    def plain_call(self, advance: Callable[[Any], Any], argument: Any) -> Any:
        """It does nothing that it can avoid, as a call may take less than a microsecond."""
        meter = self._meter
        try:
            start = meter.in_call_since = perf_counter_ns()
            item = advance(argument)
            end = perf_counter_ns()
        except Exception as error:
            meter.note_exception(error, meter.in_call_since or perf_counter_ns())
            raise
        finally:
            meter.in_call_since = None
        try:
            if meter.owed_ns:
                start, meter.owed_ns = start - meter.owed_ns, 0
            if self._is_alike(item):
                self._record((start, end, self._samples))
                meter.calls_in_epoch += 1
                meter.last_end = end
            else:
                meter.note_call(start, end, item)
        except Exception as error:
            meter.reporter.connection.report_fault(error)
        return item
