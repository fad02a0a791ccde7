"""Running a loader's sampler for whole epochs, with nothing loaded."""

from __future__ import annotations

import array
import contextlib
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy

from dltui.analysis.checking.shares import Epoch, IndexSet
from dltui.frameworks.held import HeldLoader
from dltui.model.units import number
from dltui.probe.safety.inspecting import attributes, class_attribute
from dltui.probe.safety.source import SourceLine, first_line, users_code
from dltui.trial.checking.limits import NotChecked, OutOfTime, for_at_most, interrupted_after
from dltui.trial.checking.summaries import checksum_of

MOST_INDICES = 3_000_000
"""A sampler's list of more takes seconds, and hundreds of megabytes."""
_EPOCHS = 4
_EPOCHS_OF_MANY = 2
_EPOCHS_OF_FEW = 16
_FEW, _MANY = 20_000, 200_000
_MORE_S = 1.0
_MOST_REPEATS = 20
_PATIENCE_S = 6.0
_FEW_NEW = 0.01


class EpochOrder(NamedTuple):
    indices: numpy.ndarray
    widest_batch: int


def order_of(loader: HeldLoader, epoch: int) -> EpochOrder:
    size = loader.samples_in_dataset
    if size is not None and size > MOST_INDICES:
        raise NotChecked(f"the dataset has over {number(MOST_INDICES)} indices")
    indices, widest = array.array("q"), 1
    try:
        with interrupted_after(_PATIENCE_S):
            batches = loader.order(epoch)
            if batches is None or not size:
                raise NotChecked("the loader does not tell its samples' indices")
            for batch in batches:
                indices.extend(batch)
                widest = max(widest, len(batch))
                if len(indices) > min(MOST_INDICES, max(_MOST_REPEATS * size, _MANY)):
                    raise NotChecked("the sampler goes on for many times the dataset's length")
    except OutOfTime:
        raise NotChecked(f"the sampler takes over {_PATIENCE_S:g} s for an epoch") from None
    found = numpy.array(indices, dtype=numpy.int64)
    if not found.size or found.min() < 0 or found.max() >= size:
        raise NotChecked("the sampler's keys are not positions in the dataset")
    return EpochOrder(found, widest)


def orders_of(loader: HeldLoader, is_alone: bool) -> list[EpochOrder]:
    """More epochs tell the samples that are left out by chance from those that never come.

    Ranks may wait for each other as an epoch begins, so only one that is alone may stop by the clock.
    """
    size = loader.samples_in_dataset or 0
    least = _EPOCHS if size <= _MANY else _EPOCHS_OF_MANY
    most = _EPOCHS_OF_FEW if size <= _FEW else least
    return [order_of(loader, epoch) for epoch in for_at_most(_MORE_S, range(most), least if is_alone else most)]


def _marked(size: int, *groups: numpy.ndarray) -> numpy.ndarray:
    marks = numpy.zeros(size, dtype=bool)
    for indices in groups:
        marks[indices] = True
    return marks


def _packed(marks: numpy.ndarray) -> str:
    return IndexSet.pack(numpy.packbits(marks, bitorder="little").tobytes())


def _numbers_in(value: Any) -> numpy.ndarray | None:
    """Of a list, an array or a table of lists."""
    if isinstance(value, dict):
        value = list(value.values())
    with contextlib.suppress(Exception):
        if isinstance(value, (list, tuple)) and hasattr(value[0], "__len__"):
            value = numpy.concatenate([numpy.ravel(each) for each in value])
        is_table = isinstance(value, (list, tuple, range)) or hasattr(type(value), "__array__")
        if is_table and len(value) <= MOST_INDICES and (found := numpy.asarray(value)).dtype.kind in "biuf":
            return found.ravel()
    return None


def _is_listed(samplers: Iterable[Any], reached: numpy.ndarray) -> bool:
    indices = numpy.flatnonzero(reached)
    for value in (each for sampler in samplers for each in (sampler, *attributes(sampler).values())):
        if (table := _numbers_in(value)) is None:
            continue
        # A table with an entry for each sample, such as weights or lengths, may rule some out.
        if table.size == reached.size and not numpy.isin(table[~reached], table[reached]).any():
            return not numpy.array_equal(numpy.sort(table), numpy.arange(table.size))
        if table.dtype.kind in "iu" and table.size < reached.size and numpy.isin(indices, table).all():
            return True
    return False


def _sampled(sampler: Iterable[Any] | None, size: int) -> numpy.ndarray | None:
    with contextlib.suppress(Exception, OutOfTime), interrupted_after(_PATIENCE_S):
        if sampler is not None and (keys := _numbers_in(list(islice(sampler, size)))) is not None:
            return keys[(keys >= 0) & (keys < size)].astype(numpy.int64)
    return None


def _line_that_samples(samplers: Iterable[Any]) -> SourceLine | None:
    codes = (users_code(class_attribute(type(sampler), "__iter__")) for sampler in samplers)
    return first_line(next(filter(None, codes), None))


def _taken_by(others: Iterable[HeldLoader], loader: HeldLoader) -> list[numpy.ndarray]:
    taken = []
    for other in others:
        with contextlib.suppress(NotChecked):
            if other.dataset is loader.dataset:
                taken.append(order_of(other, 0).indices)
    return taken


def epoch_of(loader: HeldLoader, orders: list[EpochOrder], others: Iterable[HeldLoader]) -> Epoch:
    size, first = loader.samples_in_dataset or 0, orders[0]
    earlier = orders[: len(orders) * 3 // 4]
    before, ever = (_marked(size, *(each.indices for each in some)) for some in (earlier, orders))
    still_grows = ever.sum() - before.sum() > _FEW_NEW * len(first.indices)
    sampled = _sampled(loader.sharding_sampler, size)
    return Epoch(
        size=size,
        total=len(first.indices),
        widest_batch=first.widest_batch,
        order=checksum_of(first.indices),
        given=_packed(_marked(size, first.indices)),
        sampled=0 if sampled is None else len(sampled),
        ever_given=None if still_grows else _packed(ever),
        set_aside=_packed(_marked(size, *_taken_by(others, loader))),
        is_listed=not ever.all() and _is_listed(loader.samplers, ever),
        shards=loader.shards,
        stored_at=[loader.stored_at(index)[1] for index in (0, size - 1)],
        sampled_at=_line_that_samples(loader.samplers),
    )
