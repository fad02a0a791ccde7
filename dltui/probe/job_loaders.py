"""Watching every DataLoader of a user's job."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from dltui.probe import pacing, retuning, worker
from dltui.probe.dataloader import MODULE, SUCCEEDS, LoaderTap, hook_iterators, tap_of
from dltui.probe.datasets import size_hint
from dltui.probe.faults import raise_if_the_jobs
from dltui.probe.inspecting import attributes, describe_error
from dltui.probe.lanes import Lane
from dltui.probe.origins import Origin
from dltui.probe.patching import transparent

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
        settings = attributes(loader)
        knobs = {
            "workers": workers,
            "prefetch": prefetch if workers else None,
            "batch_size": settings.get("batch_size") or attributes(settings.get("batch_sampler")).get("batch_size"),
            "persistent": settings.get("persistent_workers"),
            "pin_memory": settings.get("pin_memory"),
            "in_order": settings.get("in_order", True),
        }
        self.announce({name: value for name, value in knobs.items() if type(value) in (int, bool)}, warmup)

    def prepare(self, loader: Any) -> None:
        """Before an epoch."""
        self.owner = weakref.ref(loader)
        retuning.hand_over(loader)
        when, reason = retuning.judge(loader, self.proved | self.wanted) if self.proved or self.wanted else ("", "")
        if when == "refused":
            self._give_up(reason)
        elif when == "next epoch":
            self.proved, self.wanted = self.proved | self.wanted, {}
        if self.proved and vars(loader).get("_iterator") is None and when != "refused":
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
                self._give_up(describe_error(error))
                self.channel.link.guarded(lambda: self.describe(owner, *before))

        try:
            delay = retuning.retune(iterator, loader, wanted, then)
        except Exception as error:
            then(error)
            raise_if_the_jobs(error)
            return
        if delay is not None:
            self.describe(loader, wanted.get("workers", before[0]), wanted.get("prefetch", before[1]), delay + 1)


def _innermost(dataset: Any) -> Any:
    for _ in range(4):
        if type(dataset).__module__.startswith(("torch.", "accelerate.")):
            dataset = attributes(dataset).get("dataset", dataset)
    return dataset


@dataclass
class _Known:
    """What is known of a loader or a dataset. Nothing is stored on the user's objects."""

    reference: weakref.ref[Any] | None = None
    origin: Origin | None = None
    name: str | None = None
    lane: LoaderLane | None = None
    was_used: bool = False
    length: int | None = None
    """What `len()` gave the job. The probe never asks, as that would run the dataset's code."""
    size_hint: int | None = None
    own_window: int = 0
    """How many batches the user's own settings ask for ahead."""


class JobLoaders:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._known: dict[int, _Known] = {}

    def known(self, value: Any) -> _Known:
        if not type(value).__weakrefoffset__:
            return _Known()
        if id(value) not in self._known:
            # The callback is built in. In a Python one, an exception from a signal handler would be lost.
            self._known[id(value)] = _Known(weakref.ref(value, functools.partial(self._known.pop, id(value))))
        return self._known[id(value)]

    def forget_lanes(self) -> None:
        for known in tuple(self._known.values()):
            known.lane, known.was_used = None, False

    def hook(self) -> None:
        module, patches = sys.modules[MODULE], self._watcher.patches
        patches.wrap(module.DataLoader, "__init__", self._made)
        patches.wrap(module.DataLoader, "__len__", self._measured)
        patches.wrap(module.DataLoader, "__iter__", self._opened)
        patches.wrap(module._BaseDataLoaderIter, "__next__", self._next)
        # Without these, calls are still timed.
        hook_iterators(patches, lambda loader: lane.tap if (lane := self._lane_of(loader)) else None)
        patches.wrap(module._MultiProcessingDataLoaderIter, "_try_put_index", retuning.fill_window)
        patches.wrap(module._BaseDataLoaderIter, "_reset", self._reset)
        patches.wrap(module.DataLoader, "check_worker_number_rationality", self._warn_of_workers)

    @transparent
    def _made(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if not worker.in_worker:
            self._watcher.link.guarded(lambda: self._note_origin(loader))

    @transparent
    def _measured(self, original: Any, loader: Any) -> Any:
        length, known = original(loader), self.known(loader)
        known.length = length if type(length) is int else None
        if known.lane is not None:
            known.lane.epoch_calls = known.length
        return length

    def _is_changed(self, loader: Any) -> bool:
        known = self._known.get(id(loader))
        return bool(known and known.lane and known.lane.proved)

    @transparent
    def _warn_of_workers(self, original: Any, loader: Any) -> None:
        """A number of workers that was set from outside must not bring the job a warning, which may be an error."""
        if not self._is_changed(loader):
            original(loader)

    @transparent
    def _reset(self, original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(iterator, loader, *args, **kwargs)
        pacing.forget_pace(iterator)
        if self._is_changed(loader) and SUCCEEDS not in attributes(loader):
            pacing.keep_pace(iterator, self.known(loader).own_window)

    def _note_origin(self, loader: Any) -> None:
        origin, dataset = Origin.here(), self.known(_innermost(attributes(loader).get("dataset")))
        # Lightning and accelerate build a loader of their own from the user's, whose origin says more.
        if origin.by_library and dataset.origin:
            origin = replace(dataset.origin, at=origin.at)
        else:
            dataset.origin = origin
        self.known(loader).origin = origin

    def _lane_of(self, loader: Any) -> LoaderLane | None:
        if worker.in_worker:
            return None
        known = self.known(loader)
        if not known.was_used:
            known.was_used = True
            self._watcher.link.guarded(lambda: self._find_lane(loader, known))
        return known.lane

    def _find_lane(self, loader: Any, known: _Known) -> None:
        used, settings = Origin.here(), attributes(loader)
        origin, sampler, dataset = known.origin or used, settings.get("sampler"), settings.get("dataset")
        shuffles = "Random" in type(sampler).__name__ or attributes(sampler).get("shuffle") is True
        in_use = used.role or used.setting
        role = origin.role or (in_use if in_use != "train" else None) or ("train" if shuffles else in_use) or "loader"
        what = type(_innermost(dataset)).__name__
        name = known.name or f"{role} ({what}, {origin.site})"

        def is_free(lane: Any) -> bool:
            """The garbage collector may be late, so a loader made since the last one finished replaces it."""
            idle = lane.iterator() is None or lane.epoch_is_over
            return lane.owner() is None or (idle and (lane.channel.calls.last_end or 0) < origin.at)

        of_dataset = self.known(dataset)
        of_dataset.size_hint = size_hint(dataset) if of_dataset.size_hint is None else of_dataset.size_hint
        key = (origin.chain, name, settings.get("batch_size"), type(sampler).__name__, of_dataset.size_hint)
        known.lane = self._watcher.lane(LoaderLane, key, is_free, name, f"{what} at {origin.site}", "dataloader")
        if known.lane:
            known.lane.owner = weakref.ref(loader)

    def _prepare(self, loader: Any, lane: LoaderLane) -> None:
        known = self.known(loader)
        if not (known.own_window and lane.proved):
            known.own_window = retuning.window_of(loader)
        lane.prepare(loader)

    def _begin_epoch(self, loader: Any, iterator: Any, lane: LoaderLane, began: int) -> None:
        held = attributes(iterator)
        lane.describe(loader, held["_num_workers"], held.get("_prefetch_factor"))
        lane.iterator = weakref.ref(iterator)
        lane.begin_epoch(began, perf_counter_ns())
        held[_LANE], lane.epoch_calls = lane, self.known(loader).length
        # In `for batch in DataLoader(...)`, only the iterator lives on. A reference to the loader itself would
        # make a cycle that keeps persistent workers running.
        if type(loader) is sys.modules[MODULE].DataLoader:
            likeness = held[_LIKENESS] = retuning.likeness_of(loader)
            own, copied = weakref.ref(loader), weakref.ref(likeness)
            lane.owner = lambda: own() if own() is not None else copied()

    @transparent
    def _opened(self, original: Any, loader: Any) -> Any:
        lane, guarded = self._lane_of(loader), self._watcher.link.guarded
        if lane is None:
            return original(loader)
        guarded(lambda: self._prepare(loader, lane))
        began = perf_counter_ns()
        try:
            lane.in_call_since = began
            iterator = original(loader)
        finally:
            lane.in_call_since = None
        guarded(lambda: self._begin_epoch(loader, iterator, lane, began))
        return iterator

    @transparent
    def _next(self, original: Any, iterator: Any) -> Any:
        lane = None if worker.in_worker else vars(iterator).get(_LANE) or self._adopt(iterator)
        if lane is None:
            return retuning.advance(original, iterator)
        if lane.is_due:
            self._watcher.link.guarded(lambda: lane.apply(iterator))
        return lane.timed(retuning.advance, original, iterator)

    def _adopt(self, iterator: Any) -> LoaderLane | None:
        """For a subclass of DataLoader whose `__iter__` is all its own."""
        tap, held = tap_of(iterator), vars(iterator)
        lanes = [known.lane for known in tuple(self._known.values()) if tap and known.lane and known.lane.tap is tap]
        for lane in lanes[:1]:
            held[_LANE], lane.between_epochs = lane, True
            self._watcher.link.guarded(
                functools.partial(
                    lane.describe, lane.owner(), held.get("_num_workers", 0), held.get("_prefetch_factor")
                )
            )
        return held.get(_LANE)
