"""Hooks on torch's DataLoader. They are set on classes: a bound method on an iterator would keep it alive."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from dltui.probe import worker
from dltui.probe.batches import count_collated, count_custom, count_samples, some_indices
from dltui.probe.channel import Channel
from dltui.probe.fetching import FetchMeter
from dltui.probe.patching import Patches
from dltui.probe.prefetching import PrefetchGauge, time_receiving

MODULE = "torch.utils.data.dataloader"
_TAP = "_dltui_tap"
SUCCEEDS = "_dltui_succeeds"
"""On a stand-in for a loader: the iterator whose epoch its own goes on with."""


class LoaderTap:
    """What is learnt about one DataLoader beyond the time of its calls."""

    def __init__(self, channel: Channel, budget: float) -> None:
        self.channel = channel
        self.budget = budget
        self.prefetched = PrefetchGauge()
        self.count: Callable[[Any], int] = count_samples
        self._dispatched: deque[Any] = deque(maxlen=1 << 16)
        self._batch_size = 1
        self._meter: FetchMeter | None = None
        channel.gauges.append(self.prefetched)

    def begin_epoch(self, loader: Any) -> None:
        self._dispatched.clear()
        self._batch_size = loader.batch_size or 1
        if loader.batch_sampler is None:
            self.count = count_samples
        elif loader.collate_fn is sys.modules[MODULE].default_collate:
            self.count = count_collated
        else:
            self.count = self._count_custom

    def _count_custom(self, batch: Any) -> int:
        asked = self._dispatched[0] if self._dispatched else None
        return count_custom(batch, len(asked) if hasattr(asked, "__len__") else self._batch_size)  # type: ignore[arg-type]

    def note_dispatch(self, index: Any) -> None:
        if not self.channel.link.lost:  # or nothing would take it off again
            self._dispatched.append(index)

    def take_back(self, batches: int) -> None:
        for _ in range(min(batches, len(self._dispatched))):
            self._dispatched.pop()

    def follow(self, iterator: Any) -> None:
        self.prefetched.iterator = weakref.ref(iterator)

    def take_indices(self) -> list[int] | None:
        """The sampler's indices for the batch that has just been counted."""
        return some_indices(self._dispatched.popleft()) if self._dispatched else None

    def attach_in_process(self, iterator: Any) -> None:
        fetcher = iterator._dataset_fetcher
        if self._meter is None or self._meter.dataset is not fetcher.dataset:
            if self._meter in self.channel.gauges:
                self.channel.gauges.remove(self._meter)
            self._meter = FetchMeter(self.channel, fetcher.dataset, self.budget)
        iterator._dataset_fetcher = worker.timed_or_plain(fetcher, self._meter)

    def attach_workers(self, iterator: Any) -> None:
        self.follow(iterator)
        time_receiving(iterator._worker_result_queue, self.channel)


def batches_in(loader: Any) -> int | None:
    """Only torch's own samplers are asked: another's length may be costly, or draw random numbers."""
    samplers = (loader.sampler, loader._index_sampler)
    with contextlib.suppress(TypeError):
        return len(samplers[1]) if all(type(each).__module__.startswith("torch.") for each in samplers) else None
    return None


def tap_of(iterator: Any) -> LoaderTap | None:
    return None if worker.in_worker else vars(iterator).get(_TAP)


def hook_iterators(patches: Patches, tap_for: Callable[[Any], LoaderTap | None]) -> None:
    """Tap the iterators of every loader for which `tap_for` has a tap. torch must have been imported."""
    module = sys.modules[MODULE]

    def begin(iterator: Any, loader: Any) -> LoaderTap | None:
        earlier = vars(loader).get(SUCCEEDS)
        tap = tap_of(earlier) if earlier is not None else None if worker.in_worker else tap_for(loader)
        if tap is not None:
            vars(iterator)[_TAP] = tap
            if earlier is None:
                tap.channel.link.guarded(lambda: tap.begin_epoch(loader))
        return tap

    def start_any(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if _TAP not in vars(iterator):  # another library's iterator
            begin(iterator, loader)
        original(iterator, loader, *args, **kwargs)

    def start_in_process(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        tap = begin(iterator, loader)
        original(iterator, loader, *args, **kwargs)
        if tap is not None:
            tap.channel.link.guarded(lambda: tap.attach_in_process(iterator))

    def start_workers(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        tap = begin(iterator, loader)
        if tap is None or "worker_init_fn" not in vars(loader) or tap.channel.link.lost:
            return original(iterator, loader, *args, **kwargs)
        settings, channel = vars(loader), tap.channel
        users_own = settings["worker_init_fn"]
        settings["worker_init_fn"] = worker.WorkerSetup(channel.link.address, channel.key, tap.budget, users_own)
        try:
            original(iterator, loader, *args, **kwargs)
        finally:
            settings["worker_init_fn"] = users_own
        return channel.link.guarded(lambda: tap.attach_workers(iterator))

    def reset(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if (tap := tap_of(iterator)) and SUCCEEDS not in vars(loader):
            tap.channel.link.guarded(lambda: tap.begin_epoch(loader))
        original(iterator, loader, *args, **kwargs)

    def next_index(original: Any, iterator: Any) -> Any:
        index = original(iterator)
        if tap := tap_of(iterator):
            tap.note_dispatch(index)
        return index

    patches.wrap(module._BaseDataLoaderIter, "__init__", start_any)
    patches.wrap(module._SingleProcessDataLoaderIter, "__init__", start_in_process)
    patches.wrap(module._MultiProcessingDataLoaderIter, "__init__", start_workers)
    patches.wrap(module._BaseDataLoaderIter, "_reset", reset)
    patches.wrap(module._BaseDataLoaderIter, "_next_index", next_index)
