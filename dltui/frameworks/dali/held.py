"""Reading a pipeline or an iterator of a command that is held."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from dltui.frameworks.dali.calls import (
    count_batch,
    is_by_pipeline,
    is_pipeline,
    is_tensor_list,
    pipelines_of,
    samples_in_each_batch,
)
from dltui.frameworks.dali.graph import callbacks_of
from dltui.frameworks.held import HeldBatch, HeldLoader, Order, length_or_none
from dltui.probe.measure.batches import count_samples
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.source import SourceLine


class UnreadSample:
    """Stands for a sample that stays in DALI's memory, as a copy would slow the profile."""


class Reading:
    """Takes batches as the script does. DALI cannot start again in mid-epoch, so each read goes on from the last."""

    def __init__(self, loader: Any, method: str) -> None:
        self.loader, self._method = loader, method
        self._has_begun = self._has_ended = False

    def batches(self) -> Iterator[Any]:
        """A pipeline's outputs are valid until the next batch is taken."""
        if not self._has_ended:
            rest = self._rest_of_the_epoch()
            if (first := next(rest, None)) is not None:  # The last read may have stopped at the very last batch.
                yield first
                yield from rest
                return
        self._begin_epoch()
        yield from self._rest_of_the_epoch()

    def _rest_of_the_epoch(self) -> Iterator[Any]:
        while True:
            try:
                batch = self._next()
            except StopIteration:
                self._has_ended = True
                return
            yield batch

    def __iter__(self) -> Iterator[Any]:
        """For a profile, which can count only the samples of plain batches."""
        fixed = samples_in_each_batch(self.loader)
        for batch in self.batches():
            samples = fixed or count_batch(batch)
            parts = batch[0] if is_by_pipeline(batch) and len(batch) == 1 else batch
            yield parts if count_samples(parts) == samples else [UnreadSample()] * samples

    def _begin_epoch(self) -> None:
        self._has_ended = False
        if is_pipeline(self.loader):
            self.loader.reset()
        else:
            iter(self.loader)  # It resets itself, unless `auto_reset` has done so.

    def _next(self) -> Any:
        loader, method = self.loader, self._method
        if not is_pipeline(loader):
            return next(loader)
        if method != "run" and self._has_begun:
            if method == "share_outputs":
                loader.release_outputs()
            loader.schedule_run()
        self._has_begun = True
        return getattr(loader, method)()


def _arrays(output: Any) -> Any:
    """A copy, as DALI uses the memory again. Samples of different shapes become a list."""
    if not is_tensor_list(output):
        return output
    import numpy  # Only a held command comes here, and `verify` and `check` need it anyway.

    samples = [numpy.array(each) for each in output.as_cpu()]
    return numpy.stack(samples) if len({each.shape for each in samples}) == 1 else samples


def _joined(parts: list[Any]) -> Any:
    """One field of the batches of an iterator's pipelines."""
    if any(type(part) is list for part in parts) or len({part.shape[1:] for part in parts}) > 1:
        return [sample for part in parts for sample in part]
    return sys.modules["torch"].cat([part.cpu() for part in parts])


class HeldDali(HeldLoader):
    def __init__(self, reading: Reading, name: str, made_at: SourceLine | None) -> None:
        super().__init__(reading.loader, name, made_at)
        self._reading = reading
        pipelines = pipelines_of(self.loader)
        self.batch_size = sum(each.max_batch_size for each in pipelines) or None
        if pipelines:
            pipelines[0].build()
            with ignoring(KeyError, AttributeError):  # Another release may keep its graph elsewhere.
                self.loads_at = next((each.line for each in callbacks_of(pipelines[0]) if each.line), None)
            readers = list(pipelines[0].reader_meta().values())
            if len(readers) == 1:
                self.samples_in_dataset = readers[0]["epoch_size"]

    @property
    def batches_in_epoch(self) -> int | None:
        """A pipeline's reader goes round for ever, and an iterator without a size has a length of 0 or less."""
        return length_or_none(self.loader) or None

    @property
    def can_restart(self) -> bool:
        return False

    def batches(self, number: int, order: Order | None) -> Iterator[HeldBatch]:
        if order is not None:
            raise TypeError(f"{self.name} cannot be given an order")
        return (HeldBatch(self._readable(batch)) for batch in self._reading.batches())

    def _readable(self, batch: Any) -> Any:
        if is_pipeline(self.loader):
            return tuple(map(_arrays, batch))
        if not is_by_pipeline(batch):  # A subclass may give anything.
            return batch
        if len(batch) == 1:
            return batch[0]
        return {name: _joined([part[name] for part in batch]) for name in batch[0]}
