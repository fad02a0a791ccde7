"""Watching every DataLoader of a user's job."""

from __future__ import annotations

import contextlib
import sys
import weakref
from dataclasses import replace
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from dltui.model.errors import one_line
from dltui.probe import retuning, worker
from dltui.probe.dataloader import MODULE, LoaderTap, hook_iterators, tap_of
from dltui.probe.datasets import attributes
from dltui.probe.lanes import Lane
from dltui.probe.origins import Origin

if TYPE_CHECKING:
    from dltui.probe.job import Watcher

_TIMING_BUDGET = 0.002
_LANE, _LIKENESS = "_dltui_lane", "_dltui_loader"


class LoaderLane(Lane):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.tap = LoaderTap(self.channel, _TIMING_BUDGET)
        self.count, self.asked = lambda batch: self.tap.count(batch), self.tap.take_indices
        self.settings: dict[str, int] = {}
        """What the user has changed. It also holds for the loaders that the job makes in this one's place."""
        self.pending = False

    def request(self, wanted: dict[str, int]) -> tuple[str, str]:
        """From the probe's thread. The consumer's own makes the change, at its next call."""
        loader = self.owner()
        when, reason = ("next epoch", "it is not in use now") if loader is None else retuning.judge(loader, wanted)
        if when != "refused":
            self.settings, self.pending = self.settings | wanted, self.pending or when == "now"
        return when, reason

    def describe(self, loader: Any, iterator: Any, warmup: int = 1) -> None:
        workers = getattr(iterator, "_num_workers", 0)
        knobs = {"workers": workers, "prefetch": iterator._prefetch_factor if workers else None}
        knobs |= {"batch_size": loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)}
        knobs |= {"persistent": loader.persistent_workers, "pin_memory": loader.pin_memory}
        knobs["in_order"] = getattr(loader, "in_order", True)
        self.announce({name: value for name, value in knobs.items() if isinstance(value, int)}, warmup)

    def apply(self, iterator: Any) -> None:
        self.pending, loader = False, self.owner()
        if loader is None or getattr(retuning.latest(iterator), "_shutdown", True):
            return
        try:
            outstanding = retuning.retune(iterator, loader, self.settings)
        except Exception as error:
            self.settings = {}
            self.channel.emit("notice", text=f"{self.name} was not changed, and goes on as it was: {one_line(error)}")
        else:
            self.describe(loader, retuning.latest(iterator), outstanding + 1)


def _innermost(dataset: Any) -> Any:
    for _ in range(4):
        if type(dataset).__module__.startswith(("torch.", "accelerate.")):
            dataset = attributes(dataset).get("dataset", dataset)
    return dataset


def _batches_in(loader: Any) -> int | None:
    """Only torch's own samplers are asked: another's length may be costly, or draw random numbers."""
    samplers = (loader.sampler, loader._index_sampler)
    with contextlib.suppress(TypeError):
        return len(samplers[1]) if all(type(each).__module__.startswith("torch.") for each in samplers) else None
    return None


class JobLoaders:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._origins: dict[int, Origin] = {}
        """By the identity of loaders and of their datasets. Nothing is stored on the user's objects."""
        self._lanes: dict[int, LoaderLane | None] = {}
        self.names: dict[int, str] = {}

    def _forget(self, identity: int) -> None:
        for known in (self._origins, self._lanes, self.names):
            known.pop(identity, None)

    def forget_lanes(self) -> None:
        self._lanes.clear()

    def remember(self, value: Any) -> int:
        weakref.finalize(value, self._forget, id(value)).atexit = False
        return id(value)

    def hook(self) -> None:
        module, patches = sys.modules[MODULE], self._watcher.patches
        patches.wrap(module.DataLoader, "__init__", self._made)
        patches.wrap(module.DataLoader, "__iter__", self._opened)
        patches.wrap(module._BaseDataLoaderIter, "__next__", self._next)
        # Without these, calls are still timed.
        hook_iterators(patches, lambda loader: lane.tap if (lane := self._lane_of(loader)) else None)
        patches.wrap(module._MultiProcessingDataLoaderIter, "_try_put_index", retuning.fill_window)

    def _made(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if not worker.in_worker:
            self._watcher.link.guarded(lambda: self._note_origin(loader))

    def _note_origin(self, loader: Any) -> None:
        origin, dataset = Origin.here(), _innermost(loader.dataset)
        # Lightning and accelerate build a loader of their own from the user's, whose origin says more.
        if origin.by_library and id(dataset) in self._origins:
            origin = replace(self._origins[id(dataset)], at=origin.at)
        else:
            with contextlib.suppress(TypeError):
                self._origins[id(dataset) if id(dataset) in self._origins else self.remember(dataset)] = origin
        self._origins[self.remember(loader)] = origin

    def _lane_of(self, loader: Any) -> LoaderLane | None:
        if id(loader) not in self._lanes and not worker.in_worker:
            self._lanes[id(loader)] = None
            self._watcher.link.guarded(lambda: self._lanes.update({self.remember(loader): self._find_lane(loader)}))
        return None if worker.in_worker else self._lanes[id(loader)]

    def _find_lane(self, loader: Any) -> LoaderLane | None:
        used, dataset = Origin.here(), _innermost(loader.dataset)
        origin, sampler = self._origins.get(id(loader), used), loader.sampler
        shuffles = "Random" in type(sampler).__name__ or attributes(sampler).get("shuffle") is True
        in_use = used.role or used.setting
        role = origin.role or (in_use if in_use != "train" else None) or ("train" if shuffles else in_use) or "loader"
        what = type(dataset).__name__
        name = self.names.get(id(loader)) or f"{role} ({what}, {origin.site})"

        def is_free(lane: Any) -> bool:
            """The garbage collector may be late, so a loader made since the last one's last call replaces it."""
            return lane.owner() is None or (lane.channel.calls.last_end or 0) < origin.at

        key = (origin.chain, name, loader.batch_size, type(sampler).__name__, _batches_in(loader))
        lane = self._watcher.lane(LoaderLane, key, is_free, name, f"{what} at {origin.site}", "dataloader")
        if lane:
            lane.owner = weakref.ref(loader)
        return lane

    def _opened(self, original: Any, loader: Any) -> Any:
        lane, guarded = self._lane_of(loader), self._watcher.link.guarded
        if lane is None:
            return original(loader)

        def prepare() -> None:
            lane.owner = weakref.ref(loader)
            retuning.hand_over(loader)
            if (
                lane.settings
                and vars(loader).get("_iterator") is None
                and retuning.judge(loader, lane.settings)[0] != "refused"
            ):
                retuning.configure(loader, lane.settings)
                lane.pending = False

        def note() -> None:
            lane.describe(loader, iterator)
            lane.begin_epoch(began, perf_counter_ns())
            vars(iterator)[_LANE], lane.epoch_calls = lane, _batches_in(loader)
            # In `for batch in DataLoader(...)`, only the iterator lives on. A reference to the loader itself would
            # make a cycle that keeps persistent workers running.
            if type(loader) is sys.modules[MODULE].DataLoader:
                likeness = vars(iterator)[_LIKENESS] = retuning.likeness_of(loader)
                own, copied = weakref.ref(loader), weakref.ref(likeness)
                lane.owner = lambda: own() if own() is not None else copied()

        guarded(prepare)
        began = lane.in_call_since = perf_counter_ns()
        try:
            iterator = original(loader)
        finally:
            lane.in_call_since = None
        guarded(note)
        return iterator

    def _next(self, original: Any, iterator: Any) -> Any:
        lane = None if worker.in_worker else vars(iterator).get(_LANE) or self._adopt(iterator)
        if lane is None:
            return retuning.advance(original, iterator)
        if lane.pending:
            self._watcher.link.guarded(lambda: lane.apply(iterator))
        return lane.timed(retuning.advance, original, iterator)

    def _adopt(self, iterator: Any) -> LoaderLane | None:
        """For a subclass of DataLoader whose `__iter__` is all its own."""
        tap = tap_of(iterator)
        lane = next((lane for lane in tuple(self._lanes.values()) if lane and lane.tap is tap), None) if tap else None
        if lane is not None:
            vars(iterator)[_LANE], lane.between_epochs = lane, True
            self._watcher.link.guarded(lambda: lane.describe(lane.owner(), iterator))
        return lane
