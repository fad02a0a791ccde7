"""Watching every DataLoader of a user's job."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.torch import losses
from dltui.frameworks.torch.job.watched_dataloader import WatchedDataLoader
from dltui.frameworks.torch.live.change import LiveChange
from dltui.frameworks.torch.spec import STATEFUL_MODULE, TORCH_MODULE
from dltui.frameworks.torch.spelling.program import Stack
from dltui.frameworks.torch.spelling.tracing import spellings_of
from dltui.frameworks.torch.timing import running
from dltui.frameworks.torch.timing.dataset_inspection import innermost, size_hint
from dltui.frameworks.torch.timing.hooks import LoaderTap, hook_iterators, hook_stateful_iterators, tap_of, untap
from dltui.model.loader_names import TRAINING, UNKNOWN_ROLE, LoaderName
from dltui.probe.job.naming import Origin
from dltui.probe.job.registry import Registry
from dltui.probe.job.watched_loader import Identity
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import insides, this_process
from dltui.probe.safety.inspecting import attributes, is_a
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.events import Spelling

_WATCHED = "_dltui_watched"
_LIKENESS = "_dltui_loader"
_MET = "_dltui_met"


@dataclass
class _Known:
    """What is known of a loader, a dataset or a sampler. Nothing is stored on the user's objects."""

    reference: weakref.ref[Any] | None = None
    origin: Origin | None = None
    made_by: Stack | None = None
    name: str | None = None
    watched: WatchedDataLoader | None = None
    was_used: bool = False
    length: int | None = None
    """What `len()` gave the job. The probe never asks, as that would run the dataset's code."""
    size_hint: int | None = None
    change: LiveChange | None = None
    """It outlasts the session."""
    was_met_late: bool = False
    """Of a dataset whose loader was made before the hooks went in. The next one that is made of it takes its place."""


class JobDataLoaders:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._known: dict[int, _Known] = {}
        self._changes: list[LiveChange] = []
        """Those of earlier sessions that are still in force."""
        os.register_at_fork(after_in_child=self._after_fork)

    def known(self, value: Any) -> _Known:
        if not type(value).__weakrefoffset__:
            return _Known()
        if id(value) not in self._known:
            # The callback runs no Python code, as Python would discard a signal handler's exception raised in it.
            self._known[id(value)] = _Known(weakref.ref(value, functools.partial(self._known.pop, id(value))))
        return self._known[id(value)]

    def forget(self) -> None:
        for known in tuple(self._known.values()):
            known.watched, known.was_used = None, False

    def _after_fork(self) -> None:
        """A forked rank is not changed with its parent."""
        self.forget()
        self._changes = []
        for known in tuple(self._known.values()):
            known.change = None

    def _watched(self) -> list[WatchedDataLoader]:
        return [each for each in self._registry.loaders if isinstance(each, WatchedDataLoader)]

    def _changes_in_force(self) -> list[LiveChange]:
        present = (each.change for each in self._watched())
        return [each for each in dict.fromkeys((*self._changes, *present)) if each.settings]

    @property
    def has_changed_any(self) -> bool:
        return bool(self._changes_in_force())

    def let_go(self) -> None:
        """Of all that belongs to one session. Changes stay in force for the next."""
        self._changes = self._changes_in_force()
        for watched in self._watched():
            watched.change.withdraw(watched.iterator())
            if (iterator := watched.iterator()) is not None:
                vars(iterator).pop(_WATCHED, None)
                vars(iterator).pop(_MET, None)
                untap(iterator)
        self.forget()

    def hook(self, patches: Patches) -> None:
        module = sys.modules[TORCH_MODULE]
        patches.wrap(module._BaseDataLoaderIter, "__next__", self._next)  # without this one, nothing is watched
        patches.wrap(module.DataLoader, "__iter__", self._opened)
        patches.wrap(module.DataLoader, "__len__", self._measured)
        self.hook_making(patches, module.DataLoader)
        hook_iterators(patches, self._tap_for, is_trial=False)
        with insides.needed_for(losses.STOPPING):
            patches.wrap(module._MultiProcessingDataLoaderIter, "_shutdown_workers", _stop_workers)
        with insides.needed_for(losses.CHANGES):
            patches.wrap(module._SingleProcessDataLoaderIter, "__init__", self._starting)
            patches.wrap(module._MultiProcessingDataLoaderIter, "__init__", self._starting)

    def hook_making(self, patches: Patches, kind: type) -> None:
        patches.wrap(kind, "__init__", self._made)

    def hook_stateful(self, patches: Patches) -> None:
        """torchdata's loader has its own `__init__`, `__iter__` and iterators."""
        module = sys.modules[STATEFUL_MODULE]
        self.hook_making(patches, module.StatefulDataLoader)
        patches.wrap(module.StatefulDataLoader, "__iter__", self._opened)
        hook_stateful_iterators(patches, self._tap_for, is_trial=False)
        patches.wrap(module._StatefulSingleProcessDataLoaderIter, "__init__", self._starting)
        patches.wrap(module._StatefulMultiProcessingDataLoaderIter, "__init__", self._starting)

    def _tap_for(self, loader: Any) -> LoaderTap | None:
        return watched.tap if (watched := self._watching(loader)) else None

    def spellings(self, loader: Any, role: str | None) -> dict[str, Spelling]:
        return spellings_of(loader, self.known(loader).made_by or Stack.here(is_of_making=False), role)

    def has_one_made_for(self, role: str) -> bool:
        return any(each.origin and each.origin.role == role for each in tuple(self._known.values()))

    @transparent
    def _made(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if not this_process.is_worker:
            self._registry.connection.guarded(lambda: self._note_origin(loader))

    @transparent
    def _measured(self, original: Any, loader: Any) -> Any:
        length, known = original(loader), self.known(loader)
        known.length = length if type(length) is int else None
        if known.watched is not None:
            known.watched.meter.epoch_length = known.length
        return length

    @transparent
    def _starting(self, original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        watched = self._watching(loader) if is_a(loader, TORCH_MODULE, "DataLoader") else None
        if watched is None or watched.change.settings is None:
            return original(iterator, loader, *args, **kwargs)
        with watched.change.starting(iterator, loader):
            return original(iterator, loader, *args, **kwargs)

    def _note_origin(self, loader: Any) -> None:
        origin, parts = Origin.here("torch"), [self.known(each) for each in _parts_passed_on(loader)]
        dataset = self.known(innermost(attributes(loader).get("dataset")))
        # Lightning and accelerate build a loader of their own from the user's, whose origin says more.
        earlier = next((each.origin for each in parts if each.origin and origin.by_library), None)
        if earlier is None and dataset.was_met_late:
            earlier = dataset.origin
        if earlier:
            origin = replace(earlier, at=origin.at)
        else:
            for each in parts:
                each.origin = origin
        known = self.known(loader)
        known.origin, known.made_by = origin, Stack.here(is_of_making=True)

    def _watching(self, loader: Any) -> WatchedDataLoader | None:
        if this_process.is_worker:
            return None
        known = self.known(loader)
        if not known.was_used:
            known.was_used = True
            self._registry.connection.guarded(lambda: self._register(loader, known))
        return known.watched

    def name_of(self, loader: Any) -> str:
        """Call where it is first used."""
        known = self.known(loader)
        used = Origin.here("torch")
        settings = attributes(loader)
        sampler, dataset = settings.get("sampler"), innermost(settings.get("dataset"))
        shuffles = "Random" in type(sampler).__name__ or attributes(sampler).get("shuffle") is True
        # A line that starts a trainer may name other loaders.
        if used.by_library and (self._registry.joins_late or shuffles):
            used = replace(used, role=None)
        if known.origin is None:
            known.origin = replace(used, line=None) if self._registry.joins_late else used
            if self._registry.joins_late:
                of_data = self.known(dataset)
                of_data.origin, of_data.was_met_late = of_data.origin or known.origin, True
        origin, in_use = known.origin, used.role or used.setting
        if shuffles and not in_use:
            in_use = TRAINING
        role = origin.role or in_use or UNKNOWN_ROLE
        return known.name or str(LoaderName(role, f"{type(dataset).__name__}, {origin.site}"))

    def _register(self, loader: Any, known: _Known) -> None:
        name, settings = self.name_of(loader), attributes(loader)
        origin = known.origin or Origin.here("torch")
        sampler, dataset = settings.get("sampler"), settings.get("dataset")
        what = type(innermost(dataset)).__name__

        def is_free(watched: WatchedDataLoader) -> bool:
            """The garbage collector may be late, so a loader made since the last one finished replaces it."""
            idle = watched.iterator() is None or watched.meter.epoch_is_over
            return watched.owner() is None or (idle and (watched.reporter.calls.last_end or 0) < origin.at)

        of_dataset = self.known(dataset)
        if of_dataset.size_hint is None:
            of_dataset.size_hint = size_hint(dataset)
        key = (origin.chain, name, settings.get("batch_size"), type(sampler).__name__, of_dataset.size_hint)
        identity = Identity(name, f"{what} at {origin.site}", "dataloader")
        known.watched = self._registry.find_or_add(WatchedDataLoader, key, is_free, identity)
        if known.watched:
            known.watched.belongs_to(loader)
            known.watched.tell_of(loader, origin.line, known.made_by or Stack.here(is_of_making=False))
            self._carry_change_over(known, known.watched, is_free)

    def _carry_change_over(self, known: _Known, watched: WatchedDataLoader, is_free: Callable[[Any], bool]) -> None:
        """From an earlier session, or from a loader whose place this one takes under another name."""
        if known.change and known.change.settings:
            watched.take_up(known.change)
        elif watched.change.settings is None and not watched.has_been_used:
            earlier = (each for each in self._changes_in_force() if each.host is not watched and is_free(each.host))
            if change := next((each for each in earlier if each.host.is_like(watched)), None):
                watched.change.request(change.as_request())
        known.change = watched.change

    def _prepare(self, loader: Any, watched: WatchedDataLoader) -> None:
        watched.belongs_to(loader)
        persisting = attributes(loader).get("_iterator")
        if self._registry.joins_late and persisting is not None and tap_of(persisting) is not watched.tap:
            watched.tap_running(persisting, loader)

    def _begin_epoch(self, loader: Any, iterator: Any, watched: WatchedDataLoader, began: int) -> None:
        watched.describe(loader, iterator)
        watched.opened(began)
        self._hold(loader, iterator, watched)

    def _hold(self, loader: Any, iterator: Any, watched: WatchedDataLoader) -> None:
        held, watched.iterator = vars(iterator), weakref.ref(iterator)
        held[_WATCHED], watched.meter.epoch_length = watched, self.known(loader).length
        watched.is_called_through(iterator)
        # In `for batch in DataLoader(...)`, only the iterator lives on. A reference to the loader itself would
        # make a cycle that keeps persistent workers running.
        if type(loader) is sys.modules[TORCH_MODULE].DataLoader:
            likeness = held[_LIKENESS] = running.likeness_of(loader)
            own, copied = weakref.ref(loader), weakref.ref(likeness)
            watched.owner = lambda: own() if own() is not None else copied()

    @transparent
    def _opened(self, original: Any, loader: Any) -> Any:
        watched, guarded = self._watching(loader), self._registry.connection.guarded
        if watched is None:
            return self._passed_over(original(loader))
        guarded(lambda: self._prepare(loader, watched))
        began = perf_counter_ns()
        try:
            watched.meter.take_turn(began)
            watched.meter.in_call_since = began
            iterator = original(loader)
        finally:
            watched.meter.in_call_since = None
        guarded(lambda: self._begin_epoch(loader, iterator, watched, began))
        return iterator

    def _passed_over(self, iterator: Any) -> Any:
        """Its first call is not to search the heap for a loader that will not be watched."""
        if self._registry.joins_late and not this_process.is_worker:
            attributes(iterator)[_MET] = self._registry.connection.address
        return iterator

    @transparent
    def _next(self, original: Any, iterator: Any) -> Any:
        held = iterator.__dict__
        watched = held.get(_WATCHED)
        if watched and watched.meter.calls_in_epoch < watched.meter.plain_until and not watched.change.requests:
            return watched.plain.plain_call(original, iterator)
        watched = None if this_process.is_worker else self._watched_at_call(iterator)
        if watched is None:
            return original(iterator)
        if watched.change.requests:
            return watched.call(watched.change.call, original, iterator)
        return watched.call(original, iterator)

    def _watched_at_call(self, iterator: Any) -> WatchedDataLoader | None:
        connection, held = self._registry.connection, vars(iterator)
        if connection.lost and self._registry.on_lost:
            connection.guarded(self._registry.on_lost)
        watched = held.get(_WATCHED)
        if watched is not None and watched.reporter.connection is connection:
            return watched
        held.pop(_WATCHED, None)
        is_new = self._registry.joins_late and not connection.lost and held.get(_MET) != connection.address
        if not self._adopt(iterator) and is_new:
            held[_MET] = connection.address
            connection.guarded(lambda: self._join(iterator))
        return held.get(_WATCHED)

    def _join(self, iterator: Any) -> None:
        """Take up an iterator that is under way."""
        held = vars(iterator)
        loader = running.loader_of(iterator)
        if loader is None:
            loader = held[_LIKENESS] if _LIKENESS in held else running.loader_like(iterator)
        if watched := self._watching(loader):
            self._hold(loader, iterator, watched)
            watched.tap_running(iterator, loader)
            watched.describe(loader, iterator, Warmup.usual())
            watched.meter.join_epoch(held.get("_num_yielded", 0))
            watched.note_where_iterated()

    def _adopt(self, iterator: Any) -> WatchedDataLoader | None:
        """For a subclass of DataLoader whose `__iter__` is all its own."""
        tap = tap_of(iterator)
        for watched in self._watched():
            if watched.tap is tap:
                self._registry.connection.guarded(functools.partial(_take_up, watched, iterator))
        return vars(iterator).get(_WATCHED)


def _parts_passed_on(loader: Any) -> list[Any]:
    """What a library's copy of this loader may share with it. The dataset is last, as two loaders may have one."""
    held = attributes(loader)
    batch_sampler = _without_accelerate(held.get("batch_sampler"), "batch_sampler")
    return [batch_sampler, held.get("sampler"), _without_accelerate(held.get("dataset"), "dataset")]


def _without_accelerate(part: Any, name: str) -> Any:
    is_wrapped = type(part).__module__.startswith("accelerate.")
    return attributes(part).get(name, part) if is_wrapped else part


@transparent
def _stop_workers(
    original: Any,
    iterator: Any,
    *,
    key: str = _WATCHED,
    clock: Any = perf_counter_ns,
    is_finalizing: Any = sys.is_finalizing,
) -> Any:
    """This also runs as Python exits, when the module's names may be gone, so it brings along what it needs."""
    held, began = vars(iterator), clock()
    watched = None if is_finalizing() or held.get("_shutdown") else held.get(key)
    result = original(iterator)
    if watched is not None:
        watched.meter.note_workers_stopped(began)
    return result


def _take_up(watched: WatchedDataLoader, iterator: Any) -> None:
    vars(iterator)[_WATCHED], watched.iterator = watched, weakref.ref(iterator)
    watched.meter.expect_epoch()
    watched.describe(watched.owner(), iterator)
    if calls_made := vars(iterator).get("_num_yielded"):
        watched.meter.join_epoch(calls_made)
