"""Watching every DataLoader of a user's job."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from dltui.model.errors import one_line
from dltui.probe import retuning, worker
from dltui.probe.dataloader import MODULE, LoaderTap, batches_in, hook_iterators, tap_of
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
        self.iterator: Callable[[], Any] = lambda: None
        self.proved: dict[str, int] = {}
        """Changes that have worked. They also hold for the loaders that the job makes in this one's place."""
        self.wanted: dict[str, int] = {}
        self.is_due = False

    def request(self, wanted: dict[str, int]) -> tuple[str, str]:
        """From the probe's thread. The consumer's own makes the change, at its next call."""
        loader = self.owner()
        when, reason = ("next epoch", "it is not in use now") if loader is None else retuning.judge(loader, wanted)
        if when != "refused":
            self.wanted, self.is_due = self.wanted | wanted, when == "now"
        return when, reason

    def describe(self, loader: Any, workers: int, prefetch: int | None, warmup: int = 1) -> None:
        knobs = {"workers": workers, "prefetch": prefetch if workers else None}
        knobs |= {"batch_size": loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)}
        knobs |= {"persistent": loader.persistent_workers, "pin_memory": loader.pin_memory}
        knobs["in_order"] = getattr(loader, "in_order", True)
        self.announce({name: value for name, value in knobs.items() if isinstance(value, int)}, warmup)

    def prepare(self, loader: Any) -> None:
        """Before an epoch."""
        self.owner = weakref.ref(loader)
        retuning.hand_over(loader)
        when, reason = retuning.judge(loader, self.proved | self.wanted) if self.proved or self.wanted else ("", "")
        if when == "refused":
            self._give_up(reason)
        elif when == "next epoch":
            self.proved, self.wanted = self.proved | self.wanted, {}
        if vars(loader).get("_iterator") is None and when != "refused":
            retuning.configure(loader, self.proved)
        self.is_due = bool(self.wanted)

    def _give_up(self, reason: str) -> None:
        self.wanted = {}
        self.channel.emit("notice", text=f"{self.name} was not changed, and goes on as it was: {reason}")

    def apply(self, iterator: Any) -> None:
        loader, current, wanted = self.owner(), retuning.active(iterator), dict(self.wanted)
        if retuning.is_changing(iterator):
            return
        self.is_due = False
        if loader is None or getattr(current, "_shutdown", True):
            return
        before = current._num_workers, current._prefetch_factor

        def then(error: Exception | None) -> None:
            owner = self.owner()  # not `loader`: the iterator holds this function
            self.wanted = {name: value for name, value in self.wanted.items() if wanted.get(name) != value}
            if error is None:
                self.proved |= wanted
                self.channel.link.guarded(lambda: retuning.configure(owner, wanted))
            else:
                self._give_up(one_line(error))
                self.channel.link.guarded(lambda: self.describe(owner, *before))

        try:
            delay = retuning.retune(iterator, loader, wanted, then)
        except Exception as error:
            then(error)
            return
        if delay is not None:
            self.describe(loader, wanted.get("workers", before[0]), wanted.get("prefetch", before[1]), delay + 1)


def _innermost(dataset: Any) -> Any:
    for _ in range(4):
        if type(dataset).__module__.startswith(("torch.", "accelerate.")):
            dataset = attributes(dataset).get("dataset", dataset)
    return dataset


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
            """The garbage collector may be late, so a loader made since the last one finished replaces it."""
            idle = lane.iterator() is None or lane.epoch_is_over
            return lane.owner() is None or (idle and (lane.channel.calls.last_end or 0) < origin.at)

        key = (origin.chain, name, loader.batch_size, type(sampler).__name__, batches_in(loader))
        lane = self._watcher.lane(LoaderLane, key, is_free, name, f"{what} at {origin.site}", "dataloader")
        if lane:
            lane.owner = weakref.ref(loader)
        return lane

    def _opened(self, original: Any, loader: Any) -> Any:
        lane, guarded = self._lane_of(loader), self._watcher.link.guarded
        if lane is None:
            return original(loader)

        def note() -> None:
            lane.describe(loader, iterator._num_workers, getattr(iterator, "_prefetch_factor", None))
            lane.iterator = weakref.ref(iterator)
            lane.begin_epoch(began, perf_counter_ns())
            vars(iterator)[_LANE], lane.epoch_calls = lane, batches_in(loader)
            # In `for batch in DataLoader(...)`, only the iterator lives on. A reference to the loader itself would
            # make a cycle that keeps persistent workers running.
            if type(loader) is sys.modules[MODULE].DataLoader:
                likeness = vars(iterator)[_LIKENESS] = retuning.likeness_of(loader)
                own, copied = weakref.ref(loader), weakref.ref(likeness)
                lane.owner = lambda: own() if own() is not None else copied()

        guarded(lambda: lane.prepare(loader))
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
        if lane.is_due:
            self._watcher.link.guarded(lambda: lane.apply(iterator))
        return lane.timed(retuning.advance, original, iterator)

    def _adopt(self, iterator: Any) -> LoaderLane | None:
        """For a subclass of DataLoader whose `__iter__` is all its own."""
        tap = tap_of(iterator)
        lane = next((lane for lane in tuple(self._lanes.values()) if lane and lane.tap is tap), None) if tap else None
        if lane is not None:
            vars(iterator)[_LANE], lane.between_epochs = lane, True
            self._watcher.link.guarded(
                lambda: lane.describe(lane.owner(), iterator._num_workers, lane.owner().prefetch_factor)
            )
        return lane
