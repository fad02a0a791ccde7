"""The consumer's side of one loader: its warm-up, calls, epochs, order and CPU time. Trials and jobs both use it."""

from __future__ import annotations

from collections.abc import Callable
from threading import get_ident
from time import perf_counter_ns
from typing import Any, Protocol

from dltui.probe.measure import thread_times
from dltui.probe.measure.batches import OrderReader, count_samples
from dltui.probe.measure.collector import turn
from dltui.probe.measure.discards import Discards
from dltui.probe.measure.label_runs import LabelRuns
from dltui.probe.measure.lanes import LaneGauge
from dltui.probe.measure.likeness import Likeness
from dltui.probe.measure.loop import LoopGauge
from dltui.probe.measure.openings import EpochOpening
from dltui.probe.measure.own_secrets import tell_of_secrets
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.thread_times import ThreadTimes
from dltui.probe.measure.warmup import Warmup
from dltui.probe.measure.weighing import Weigher
from dltui.probe.safety.patching import transparent
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import CONSUMER

_LONGEST_STRIDE = 100_000
_CALM_BUDGET = 0.002
_COLD_CALL_COST_NS = 300_000  # amid real work, with the caches emptied and other threads wanting the GIL
_OPENINGS = 6
_IN_USE_NS = 500_000_000


class BatchSource(Protocol):
    """What a DataLoader's hooks know of each batch. They also measure the CPU time of its fetches."""

    def count(self, batch: Any) -> int: ...

    def take_indices(self) -> list[int] | None: ...
    def paths_of(self, indices: list[int]) -> list[str]: ...
    def passing_over(self, is_alike: Likeness) -> Likeness: ...


class LoaderMeter:
    def __init__(
        self,
        reporter: Reporter,
        budget: float,
        on_fault: Callable[[BaseException], None],
        source: BatchSource | None = None,
        count: Callable[[Any], int] | None = None,
    ) -> None:
        """`budget` is the share of the time that reading CPU times may take. `on_fault` gets the meter's own errors."""
        self.reporter = reporter
        self.count = count or (source.count if source else count_samples)
        self.warmup = Warmup.usual()
        self.on_warm: Callable[[], None] = self.begin_measuring
        self.after_call: Callable[[], None] | None = None
        """It is run in the job's thread, after a call that is not plain. There is one for each report, at least."""
        self.on_next_batch: Callable[[Any, int], None] | None = None
        """While a preview is wanted, it gets a batch and the number of its samples before the job does."""
        self._discards: Discards | None = None
        self.loop: LoopGauge | None = None
        self.in_call_since: int | None = None
        self.owed_ns = 0
        """Waiting since the last call that belongs to the next one, where a library waits and gives in two calls."""
        self.between_epochs = True
        self.epoch_length: int | None = None
        """In calls. Lightning stops after so many, without waiting to be told that the epoch has ended."""
        self.epochs_begun = self.calls_in_epoch = 0
        self.has_delivered = False
        """Whether this epoch has given a sample."""
        self._on_fault = on_fault
        self._source = source
        self._budget = budget
        self._sampling = None if source else Sampling(budget, _LONGEST_STRIDE)
        self._weigher = Weigher(reporter, budget / 2)
        self.samplings = [self._weigher.sampling, *filter(None, [self._sampling])]
        """They are told of plain calls afterwards."""
        self.plain_until = 0
        """Calls before this one of the epoch need only be timed and counted."""
        self._plain_from: int | None = None
        self._turns_kept = 0
        self._order: OrderReader | None = None
        self._label_runs = LabelRuns()
        self._epoch_began: int | None = None
        self._epoch_is_whole = self._has_failed = False
        self.last_end = self.last_call_ns = self.last_samples = 0
        self.last_length: int | None = None
        """The calls of the last epoch that was taken to its end."""
        self._opening: EpochOpening | None = None
        self._openings_left = _OPENINGS
        self._left_early_in_a_row = self._stopping_ns = 0
        self._turn_lost_at: int | None = None
        self._thread = 0
        self._away_ns = 0
        """What other loaders of this process took since this one's last call."""
        self._told_position: tuple[int, int, bool] | None = None
        self._calls_at_last_report = 0
        reporter.gauges.append(self)
        LaneGauge(CONSUMER, self._waited_ns).watch(reporter)
        tell_of_secrets(reporter)

    def watch_the_loop(self) -> LoopGauge:
        """For a job. A trial's loop is dltui's own, and throws every batch away."""
        discards = self._discards = Discards(self.reporter)
        loop = self.loop = LoopGauge(self.reporter, self)

        def on_settle(starts: list[int], ends: list[int], step_began: int | None, wait_ns: float) -> None:
            loop.note_calls(starts)
            discards.tally(starts, ends, step_began, wait_ns)

        self.reporter.calls.on_settle = on_settle
        return loop

    def start_again(self, warmup: Warmup) -> None:
        """For a trial with other settings, maybe in mid-epoch."""
        with self.reporter.lock:
            self.finish()
            self.plain_until = 0
            self.reporter.connection.hurry()
            self.reporter.calls.count = 0
            self.warmup, self.reporter.measuring = warmup, False
            self._openings_left, self._told_position = _OPENINGS, None

    def begin_measuring(self) -> None:
        self._epoch_is_whole = False
        self.reporter.connection.hurry()
        self.reporter.begin_measuring()

    def finish(self) -> None:
        """Report all that is left."""
        self._count_epoch_at_last_call()
        self._calls_at_last_report = self.calls_in_epoch
        self.reporter.flush(final=True)

    def sample(self) -> None:
        pass

    def _waited_ns(self, now: int) -> int | None:
        with self.reporter.lock:
            waited, since = self.reporter.calls.waited_so_far(), self.in_call_since
        if since is not None:
            return waited + max(0, now - since)
        is_in_use = now - self.last_end < _IN_USE_NS or (turn.meter is self and not self.between_epochs)
        return waited if is_in_use else None

    def report(self, reporter: Reporter) -> None:
        self.plain_until = 0  # the calls may have become far slower since these were allowed
        position = self.epochs_begun, self.calls_in_epoch, self.epoch_is_over
        epoch, calls, ended = position
        told, is_still = self._told_position, calls == self._calls_at_last_report
        self._calls_at_last_report = calls
        if epoch and told != position and (told is None or is_still or told[::2] != (epoch, ended)):
            self._told_position = position
            length = calls if ended else self.last_length
            reporter.emit({"type": "position", "epoch": epoch, "calls": calls, "ended": ended, "length": length})

    def stepping_since(self) -> int | None:
        """When the consumer's step began, if it is in one and this loader was the last that it called."""
        if turn.meter is self and self.in_call_since is None and self.epochs_begun:
            return self.last_end
        return None

    def take_turn(self, now: int) -> None:
        """The consumer comes from another loader. One that is called inside another's call takes no time from it."""
        last, turn.meter = turn.meter, self
        self._thread = get_ident()
        if self.loop:
            self.loop.take_turn(now)
        if last is self or not isinstance(last, LoaderMeter):
            return
        last.plain_until = self._turns_kept = 0
        if last._thread != self._thread:  # Two threads take no time from each other.
            self._turn_lost_at = None
            return
        if self._turn_lost_at is not None:
            self._away_ns += max(0, last.last_end - self._turn_lost_at)
        self._turn_lost_at = None
        last._turn_lost_at = now if last.in_call_since is None else None

    def note_workers_stopped(self, began: int) -> None:
        """The job has dropped an iterator in mid-epoch, and has waited since `began` for its workers to end."""
        if self.in_call_since is None:
            self._stopping_ns += perf_counter_ns() - began

    def skip_to(self, moment: int) -> None:
        """Leave the time since the last call out of every figure."""
        with self.reporter.lock:
            self.reporter.calls.resume(moment)

    def skip_to_now(self) -> None:
        self.skip_to(perf_counter_ns())

    @property
    def epoch_is_over(self) -> bool:
        return self.between_epochs or self.calls_in_epoch == self.epoch_length

    def begin_epoch(self, began: int, opened: int) -> None:
        """`iter()` took from `began` to `opened`."""
        self._end_plain_calls()
        self.take_turn(began)
        self._count_epoch_at_last_call()
        self._tell_opening()
        self._left_early_in_a_row = 0 if self.epoch_is_over else self._left_early_in_a_row + 1
        if self.epochs_begun and self.epoch_is_over:
            self.last_length = self.calls_in_epoch
        if self._left_early_in_a_row and not self.reporter.measuring:
            self.skip_to(began)  # a script may look at one batch long before it starts to train
        if not self.between_epochs:
            self._warm_up_by_an_epoch()
        with self.reporter.lock:
            self._account_for_gap(began, opened)
        self.reporter.add_arrivals(None)
        self._enter_epoch(began, 0, opened)
        self._epoch_is_whole = self.reporter.measuring
        if self._openings_left:
            self._opening, self._openings_left = EpochOpening(self.epochs_begun), self._openings_left - 1

    def _account_for_gap(self, began: int, opened: int) -> None:
        """What a job does between epochs is not this loader's time, unless it begins one for every step or few."""
        ledger, count = self.reporter.calls, self.reporter.add_count
        gap = max(0, began - (ledger.last_end or began))
        away = min(self._away_ns, gap)
        stopping = min(self._stopping_ns, gap)
        self._away_ns = 0
        self._stopping_ns = 0
        count("epoch.left_early", bool(self._left_early_in_a_row))
        if self._left_early_in_a_row > 1 and (self.calls_in_epoch == 1 or not away):
            ledger.waited(began - stopping, opened)
            count("epoch.ending", stopping)
            count("step.away", away)
        else:
            ledger.resume(began)
            ledger.waited(began, opened)
            count("gap.wall", gap)
            count("gap.away", away)

    def _tell_opening(self) -> None:
        opening, self._opening = self._opening, None
        if opening and self.calls_in_epoch:
            self.reporter.emit(opening.event())

    def expect_epoch(self) -> None:
        """The next call begins one."""
        self.between_epochs, self.plain_until = True, 0

    def join_epoch(self, calls_made: int) -> None:
        """Start in mid-epoch. This epoch's start, length and order stay unknown."""
        self._end_plain_calls()
        self.skip_to_now()
        self._enter_epoch(None, calls_made, perf_counter_ns())

    def _enter_epoch(self, began: int | None, calls_made: int, now: int) -> None:
        self._epoch_began = began
        self.calls_in_epoch = calls_made
        self.last_end = now
        self.epochs_begun += 1
        self._order = None
        if self._discards:
            self._discards.begin_epoch()
        self.between_epochs = self.has_delivered = self._epoch_is_whole = False

    def end_epoch(self, start: int) -> None:
        """A call that began at `start` has found the epoch at its end."""
        if self.between_epochs:
            return
        end = perf_counter_ns()
        self.expect_epoch()
        with self.reporter.lock:
            self.reporter.calls.waited(start, end)
        self.last_end = end
        self._count_away()
        self.reporter.add_count("epoch.ending", end - start)
        if self.loop:
            self.loop.end_step(start)
            self.loop.note_opening(end - start)
        self._tell_opening()
        self._count_epoch(end)
        self._warm_up_by_an_epoch()

    def _warm_up_by_an_epoch(self) -> None:
        if self.calls_in_epoch and not self.reporter.measuring:
            self.warmup.note_epoch()
            if self.warmup.is_over:
                self.on_warm()

    def _count_epoch_at_last_call(self) -> None:
        self._epoch_is_whole = self._epoch_is_whole and self.calls_in_epoch == self.epoch_length
        self._count_epoch(self.last_end)

    def _count_epoch(self, end: int) -> None:
        if self._epoch_is_whole and self._epoch_began and self.has_delivered:
            self.reporter.add_epoch(end - self._epoch_began)
        self._epoch_is_whole = False

    @transparent
    def timed(
        self, advance: Callable[..., Any], *args: Any, ends: type[BaseException] = StopIteration, **kwargs: Any
    ) -> Any:
        """One call. Whatever `advance` returns or raises passes through."""
        if self._plain_from is not None:
            self._end_plain_calls()
        weight = self._sampling.next_weight() if self._sampling else 0
        before, start = ThreadTimes.now() if weight else None, perf_counter_ns()
        start, self.owed_ns = start - self.owed_ns, 0
        if turn.meter is not self:
            self._guarded(self.take_turn, start)
        try:
            self.in_call_since = start
            item = advance(*args, **kwargs)
            end = perf_counter_ns()
        except Exception as error:
            self.note_exception(error, start, ends)
            raise
        finally:
            self.in_call_since = None
            if before:
                self._guarded(self._note_cpu, before, weight)
        self._guarded(self.note_call, start, end, item)
        return item

    def _guarded(self, action: Callable[..., object], *args: Any) -> None:
        try:
            action(*args)
        except Exception as error:
            self._on_fault(error)

    def note_exception(self, error: Exception, start: int, ends: type[BaseException] = StopIteration) -> None:
        if issubclass(type(error), ends):
            self._guarded(self.end_epoch, start)
        else:
            self._guarded(self._note_failed_call)

    def _note_failed_call(self) -> None:
        if self._source:
            self._source.take_indices()  # it has used up one batch's
            if not self._has_failed:
                self._has_failed = True
                self.reporter.tell_of(traits={"has_failed_call": True})

    def _note_cpu(self, before: ThreadTimes, weight: int) -> None:
        assert self._sampling
        before.count_since(self.reporter, thread_times.OF_CALLS, weight)
        is_young = self.reporter.connection.is_young
        self._sampling.budget = self._budget if is_young else min(self._budget, _CALM_BUDGET)
        self._weigher.sampling.budget = self._sampling.budget / 2
        self._sampling.note_cost(weight, thread_times.COST_NS if is_young else _COLD_CALL_COST_NS)

    def note_call(self, start: int, end: int, item: Any) -> None:
        reporter = self.reporter
        if self._plain_from is not None:
            self._end_plain_calls()
        if self.between_epochs:
            self.begin_epoch(start, start)
        if self._epoch_began and not self.calls_in_epoch:
            reporter.add_epoch_start(end - self._epoch_began, first=self.epochs_begun == 1)
            self._order = OrderReader(item)
            if self.loop:
                self.loop.note_opening(end - start + self.last_end - self._epoch_began)
        step_ns, self.last_end = start - self.last_end, end
        self.calls_in_epoch += 1
        self._turns_kept += 1
        samples = self.last_samples = self.count(item)
        self.last_call_ns = end - start
        reporter.calls.buffer.extend((start, end, samples))
        self.has_delivered = self.has_delivered or samples > 0
        asked = self._source.take_indices() if self._source else None
        if self._order is not None:
            self._note_order(item, *self._order.read(item, asked), asked)
        if self._away_ns:
            self._count_away()
        if self._discards:
            self._discards.note_call(start, end, item, step_ns)
        if look := self.on_next_batch:
            look(item, samples)
        if self.after_call:
            self.after_call()
        if reporter.measuring:
            self._weigher.offer(item, samples)
        else:
            self.warmup.note_call(step_ns)
            if self.warmup.is_over:
                self.on_warm()

    def _count_away(self) -> None:
        self.reporter.add_count("step.away", self._away_ns)
        self._away_ns = 0

    def _note_order(self, item: Any, indices: list[int] | None, are_labels: bool, asked: list[int] | None) -> None:
        if indices:
            self.reporter.add_arrivals(indices, are_labels)
        if asked and self._order and self.epochs_begun == 1 and not self._label_runs.are_mixed:
            self._note_labels(self._order.labels(item) or [])
        if opening := self._opening:
            opening.add(item, indices)
            if asked and self._source and self.calls_in_epoch == 1:
                opening.paths = self._source.paths_of(asked)
            if opening.is_complete:
                self._tell_opening()

    def _note_labels(self, labels: list[int]) -> None:
        runs, were_sorted = self._label_runs, self._label_runs.are_sorted
        runs.add(labels)
        if runs.are_sorted != were_sorted:
            self.reporter.tell_of(traits={"has_sorted_labels": runs.are_sorted})

    @property
    def is_steady(self) -> bool:
        """Whether nothing waits to be learnt from the next calls, and no other loader takes turns with this one."""
        is_following = self._discards is not None and bool(self._discards.followed)
        is_in_epoch = self.has_delivered and not (self.between_epochs or self._opening or is_following)
        return self.reporter.measuring and is_in_epoch and self._turns_kept > 1 and turn.meter is self

    def allow_plain_calls(self, calls: int) -> None:
        """For a job, whose hooks then keep `calls_in_epoch`, `last_end` and the ledger themselves."""
        self._plain_from, self.plain_until = self.calls_in_epoch, self.calls_in_epoch + calls

    def _end_plain_calls(self) -> None:
        first = self._plain_from
        self._plain_from = None
        self.plain_until = 0
        if first is not None and (calls := self.calls_in_epoch - first) > 0:
            self.reporter.skip_arrivals(calls)
            for sampling in self.samplings:
                sampling.calls += calls

    def plain_calls_ahead(self) -> int:
        """How many of the next calls need only their times and `count` in the ledger, and then `note_plain_calls`.

        A caller that does this itself measures calls of well under a microsecond.
        """
        is_plain = self.reporter.measuring and self.has_delivered and not self._order
        if self._sampling and is_plain:
            return self._sampling.untimed_ahead
        return 0

    def note_plain_calls(self, calls: int) -> None:
        assert self._sampling
        self._sampling.calls += calls
        self.calls_in_epoch += calls
