"""Reading many samples, and keeping a summary of each."""

from __future__ import annotations

import contextlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dltui.frameworks.held import HeldBatch, HeldLoader, Order
from dltui.model.errors import UsageError
from dltui.trial.checking.limits import OutOfTime, for_at_most, interrupted_after
from dltui.trial.checking.summaries import FieldSummary, summaries_of
from dltui.trial.held.fields import Field, fields_of, samples_of

MOST_SAMPLES = 4096
_MOST_SUMMARIES = 200_000
_MOST_WORKERS_AWAITED = 8
IN_THE_CHECK = -1
"""In place of a worker, for a batch that the check has put together."""

Listener = Callable[[HeldBatch, list[Field]], None]


@dataclass
class SurveyRow:
    fields: dict[str, FieldSummary]
    index: int | None = None
    worker: int | None = None


def _count_of_values(fields: list[Field]) -> int:
    return sum(field.array.size for field in fields if field.array is not None)


class Survey:
    def __init__(self, listeners: Sequence[Listener] = ()) -> None:
        self.rows: list[SurveyRow] = []
        """One for each sample, or for a whole batch that cannot be split."""
        self.delivered = 0
        """So many of the first rows came through the loader itself, in its order."""
        self.count = 0
        """Of samples."""
        self.has_ended = False
        """Whether the loader came to the end of its epoch."""
        self.unreadable: dict[str, str] = {}
        """The class of each field that could not be read."""
        self.columns: dict[str, list[tuple[int | None, FieldSummary]]] = defaultdict(list)
        """Each field's values with their samples' indices. A field of the whole batch has one for each batch."""
        self._listeners = listeners
        self._summaries = 0

    def add(self, batch: HeldBatch) -> None:
        fields = fields_of(batch.value)
        for listener in self._listeners:
            listener(batch, fields)
        self.unreadable.update({field.name: field.dtype for field in fields if not field.is_readable})
        indices = batch.indices or ()
        samples = samples_of(batch.value, len(indices) or None) or [fields]
        self.count += len(indices) or len(samples)
        for at, sample in enumerate(samples[:MOST_SAMPLES]):
            index = indices[at] if len(indices) == len(samples) else None
            self.rows.append(SurveyRow(summaries_of(sample), index, batch.worker))
            self._file(self.rows[-1].fields, index)
        if sum(map(_count_of_values, samples)) < _count_of_values(fields):
            split = {field.name for field in samples[0]}
            self._file(summaries_of(field for field in fields if field.name not in split), None)

    def _file(self, fields: dict[str, FieldSummary], index: int | None) -> None:
        self._summaries += len(fields)
        for name, summary in fields.items():
            self.columns[name].append((index, summary))

    def read_epoch(
        self, loader: HeldLoader, number: int, seconds: float, patience_s: float, most: int, order: Order | None = None
    ) -> None:
        """It gives up once `patience_s` more have passed, as when a shuffle buffer takes long to fill."""
        with (
            contextlib.closing(loader.epoch(number, order)) as batches,
            contextlib.suppress(OutOfTime),
            interrupted_after(seconds + patience_s),
        ):
            for batch in for_at_most(seconds, batches, least=min(loader.workers or 1, _MOST_WORKERS_AWAITED)):
                self.add(batch)
                self.delivered = len(self.rows)
                if self.count >= most or self._summaries > _MOST_SUMMARIES:
                    break
            else:
                self.has_ended = order is None and inspect.getgeneratorstate(batches) == inspect.GEN_CLOSED

    def read_indices(self, loader: HeldLoader, indices: Sequence[int], seconds: float, width: int | None) -> None:
        """In this process, and so without the loader's wrappers."""
        width = width or 1
        with contextlib.suppress(OutOfTime), interrupted_after(2 * seconds):
            for start in for_at_most(seconds, range(0, len(indices) - width + 1, width)):
                chosen = tuple(indices[start : start + width])
                self.add(HeldBatch(loader.batch_of(chosen), chosen, IN_THE_CHECK))
                if self._summaries > 2 * _MOST_SUMMARIES:
                    return

    def require_samples(self) -> None:
        if self.has_ended and not self.count:
            raise UsageError("its epoch has no batch")
