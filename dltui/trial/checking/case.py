"""One rank's loader, and all that has been read of it."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable
from functools import cached_property

import numpy

from dltui.model.units import plural
from dltui.probe.safety.source import SourceLine
from dltui.trial.checking.limits import NotChecked, OutOfTime
from dltui.trial.checking.orders import EpochOrder, orders_of
from dltui.trial.checking.summaries import FieldSummary
from dltui.trial.checking.survey import MOST_SAMPLES, Survey
from dltui.trial.checking.tallies import NonFiniteTally, PaddingTally
from dltui.trial.checking.visits import Key, Visitor, require_visits
from dltui.trial.held.holding import Holding

_POSITIONS_IN_A_STREAM = 4


class Case:
    def __init__(self, held: Holding) -> None:
        self.held, self.loader = held, held.loader
        self.non_finite, self.padding = NonFiniteTally(), PaddingTally()
        self.survey = Survey([self.non_finite.add, self.padding.add])
        self.next_epoch = Survey()
        """Its first few batches."""
        self.workers_draws: list[dict[int, set[int]]] = []
        """For each epoch and worker, the states that its generators went through."""
        self.orders: list[EpochOrder] = []
        """Of the first epochs."""
        self.why_no_orders = ""
        self.has_its_own_batches = True
        """False if the loader was given smaller ones to load."""
        try:
            self.orders = orders_of(self.loader, is_alone=held.world_size == 1)
        except NotChecked as reason:
            self.why_no_orders = str(reason)

    @cached_property
    def visits(self) -> Visitor:
        return Visitor(self.loader)

    @cached_property
    def indices(self) -> list[int]:
        """Some that the loader would load, from all over its epoch, in no order. In a stream, the first positions."""
        choosing = random.Random(0)
        if not self.loader.can_be_indexed:
            return list(reversed(range(_POSITIONS_IN_A_STREAM)))
        if self.orders:
            reached = numpy.unique(self.orders[0].indices)
            return reached[choosing.sample(range(len(reached)), min(len(reached), MOST_SAMPLES))].tolist()
        size = self.loader.samples_in_dataset or 0
        if self.loader.shuffles is None:  # A sampler of the user's own may keep away from some.
            return list({row.index: None for row in self.survey.rows if row.index is not None})
        return choosing.sample(range(size), min(size, MOST_SAMPLES))

    def some_indices(self, count: int) -> list[int]:
        require_visits(self.loader)
        if not self.indices:
            raise NotChecked("the loader does not tell its samples' indices")
        return self.indices[:count]

    def collated(self, index: int) -> Key:
        """A key for this sample with the collating, if that takes a batch of one."""
        return (index,) if self._collates_one else index

    @cached_property
    def _collates_one(self) -> bool:
        try:
            self.visits.load((self.indices[-1],))
        except Exception:
            return False
        return True

    @property
    def keeps_its_dataset(self) -> bool:
        """Whether what a visit changes in the dataset is still there in the next epoch."""
        return not self.loader.workers or bool(self.loader.workers_persist)

    @property
    def samples_read(self) -> str:
        if not self.survey.count:
            raise NotChecked("no batch came in the time that a check has")
        return plural(self.survey.count, "sample")

    def column(self, name: str) -> list[FieldSummary]:
        return [summary for _, summary in self.survey.columns[name]]

    def line_that_makes(
        self, index: int | None, is_faulty: Callable[[numpy.ndarray], bool], seed: int = 0
    ) -> SourceLine | None:
        """Failing that, where samples are loaded. The problem stands whether or not its line is found."""
        with contextlib.suppress(Exception, OutOfTime):
            return self.visits.line_that_makes(index, is_faulty, seed) or self.loader.loads_at
        return self.loader.loads_at
