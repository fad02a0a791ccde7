"""Watching every DataLoader of a user's job."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from time import perf_counter_ns
from typing import Any

from dltui.probe.job.naming import Origin
from dltui.probe.job.registry import Registry
from dltui.probe.job.watched_dataloader import WatchedDataLoader
from dltui.probe.job.watched_loader import Identity
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import insides
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.installing import STATEFUL_MODULE, TORCH_MODULE
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.torch import rehearsal, retune, running, sampler_pace, worker
from dltui.probe.torch.dataset_inspection import innermost, size_hint
from dltui.probe.torch.hooks import CONTINUES, LoaderTap, hook_iterators, hook_stateful_iterators, tap_of, untap

_WATCHED, _LIKENESS, _MET = "_dltui_watched", "_dltui_loader", "_dltui_met"


@dataclass
class _Known:
    """What is known of a loader or a dataset. Nothing is stored on the user's objects."""

    reference: weakref.ref[Any] | None = None
    origin: Origin | None = None
    name: str | None = None
    watched: WatchedDataLoader | None = None
    was_used: bool = False
    length: int | None = None
    """What `len()` gave the job. The probe never asks, as that would run the dataset's code."""
    size_hint: int | None = None
    own_window: int = 0
    """How many batches the user's own settings ask for ahead."""
    own_workers: int = 0
    was_met_late: bool = False
    """Of a dataset whose loader was made before the hooks went in. The next one that is made of it takes its place."""


class JobDataLoaders:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._known: dict[int, _Known] = {}
        self.joins_late = False
        """Whether iterators may be older than the hooks."""
        self.on_lost: Callable[[], None] | None = None
        """It is run at the first call after the engine has gone."""
        self._proved_earlier: dict[Hashable, dict[str, int]] = {}
        os.register_at_fork(after_in_child=self.forget)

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

    @property
    def has_changed_any(self) -> bool:
        return bool(self._proved_earlier) or any(each.has_tried_a_change for each in self._registry.loaders)

    def let_go(self) -> None:
        """Of all that belongs to one session. Changes that have worked stay in force for the next."""
        for key, watched in self._registry.entries():
            if watched.has_tried_a_change:
                self._proved_earlier[key] = watched.proved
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
        hook_iterators(patches, self._tap_for, self._has_dltuis_workers)
        with insides.needed_for(insides.STOPPING):
            patches.wrap(module._MultiProcessingDataLoaderIter, "_shutdown_workers", _stop_workers)
        with insides.needed_for(insides.CHANGES):
            insides.require(not insides.why_lost(insides.WORKERS), "it starts its workers in another way")
            patches.wrap(module._MultiProcessingDataLoaderIter, "_try_put_index", retune.fill_window)
            patches.wrap(module._BaseDataLoaderIter, "_reset", self._reset)
            patches.wrap(module.DataLoader, "check_worker_number_rationality", self._warn_of_workers)

    def hook_making(self, patches: Patches, kind: type) -> None:
        patches.wrap(kind, "__init__", self._made)

    def hook_stateful(self, patches: Patches) -> None:
        """torchdata's loader has its own `__init__`, `__iter__` and iterators."""
        module = sys.modules[STATEFUL_MODULE]
        self.hook_making(patches, module.StatefulDataLoader)
        patches.wrap(module.StatefulDataLoader, "__iter__", self._opened)
        hook_stateful_iterators(patches, self._tap_for, self._has_dltuis_workers)

    def _tap_for(self, loader: Any) -> LoaderTap | None:
        return watched.tap if (watched := self._watching(loader)) else None

    def has_one_made_for(self, role: str) -> bool:
        return any(each.origin and each.origin.role == role for each in tuple(self._known.values()))

    @transparent
    def _made(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if not worker.in_worker:
            self._registry.connection.guarded(lambda: self._note_origin(loader))

    @transparent
    def _measured(self, original: Any, loader: Any) -> Any:
        length, known = original(loader), self.known(loader)
        known.length = length if type(length) is int else None
        if known.watched is not None:
            known.watched.meter.epoch_length = known.length
        return length

    def _is_changed(self, loader: Any) -> bool:
        known = self._known.get(id(loader))
        return bool(known and known.watched and known.watched.proved)

    def _has_dltuis_workers(self, loader: Any) -> bool:
        """Whether the job would not have started these workers by itself."""
        settings = attributes(loader)
        if CONTINUES in settings:
            return True
        return self._is_changed(loader) and settings.get("num_workers") != self.known(loader).own_workers

    @transparent
    def _warn_of_workers(self, original: Any, loader: Any) -> None:
        """A number of workers that was set from outside must not bring the job a warning, which may be an error."""
        if not self._is_changed(loader):
            original(loader)

    @transparent
    def _reset(self, original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(iterator, loader, *args, **kwargs)
        sampler_pace.forget_pace(iterator)
        if self._is_changed(loader) and CONTINUES not in attributes(loader):
            sampler_pace.keep_pace(iterator, self.known(loader).own_window)

    def _note_origin(self, loader: Any) -> None:
        origin, dataset = Origin.here(), self.known(innermost(attributes(loader).get("dataset")))
        # Lightning and accelerate build a loader of their own from the user's, whose origin says more.
        if (origin.by_library or dataset.was_met_late) and dataset.origin:
            origin = replace(dataset.origin, at=origin.at)
        else:
            dataset.origin = origin
        self.known(loader).origin = origin

    def _watching(self, loader: Any) -> WatchedDataLoader | None:
        if worker.in_worker:
            return None
        known = self.known(loader)
        if not known.was_used:
            known.was_used = True
            self._registry.connection.guarded(lambda: self._register(loader, known))
        return known.watched

    def name_of(self, loader: Any) -> str:
        """Call where it is first used."""
        known, used, settings = self.known(loader), Origin.here(), attributes(loader)
        sampler, dataset = settings.get("sampler"), innermost(settings.get("dataset"))
        shuffles = "Random" in type(sampler).__name__ or attributes(sampler).get("shuffle") is True
        if used.by_library and (self.joins_late or shuffles):  # A line that starts a trainer may name other loaders.
            used = replace(used, role=None)
        if known.origin is None:
            known.origin = replace(used, line=None) if self.joins_late else used
            if self.joins_late:
                of_data = self.known(dataset)
                of_data.origin, of_data.was_met_late = of_data.origin or known.origin, True
        origin, in_use = known.origin, used.role or used.setting
        role = origin.role or (in_use if in_use != "train" else None) or ("train" if shuffles else in_use) or "loader"
        return known.name or f"{role} ({type(dataset).__name__}, {origin.site})"

    def _register(self, loader: Any, known: _Known) -> None:
        name, settings = self.name_of(loader), attributes(loader)
        origin, sampler, dataset = known.origin or Origin.here(), settings.get("sampler"), settings.get("dataset")
        what = type(innermost(dataset)).__name__

        def is_free(watched: WatchedDataLoader) -> bool:
            """The garbage collector may be late, so a loader made since the last one finished replaces it."""
            idle = watched.iterator() is None or watched.meter.epoch_is_over
            return watched.owner() is None or (idle and (watched.reporter.calls.last_end or 0) < origin.at)

        of_dataset = self.known(dataset)
        of_dataset.size_hint = size_hint(dataset) if of_dataset.size_hint is None else of_dataset.size_hint
        key = (origin.chain, name, settings.get("batch_size"), type(sampler).__name__, of_dataset.size_hint)
        identity = Identity(name, f"{what} at {origin.site}", "dataloader")
        known.watched = self._registry.find_or_add(WatchedDataLoader, key, is_free, identity)
        if known.watched:
            known.watched.proved = known.watched.proved or self._proved_earlier.get(key, {})
            known.watched.belongs_to(loader)
            known.watched.tell_of(loader, origin.line)

    def _note_own_settings(self, loader: Any) -> None:
        known = self.known(loader)
        known.own_window, known.own_workers = retune.window_of(loader), attributes(loader).get("num_workers") or 0

    def _prepare(self, loader: Any, watched: WatchedDataLoader) -> None:
        if not (self.known(loader).own_window and watched.proved):
            self._note_own_settings(loader)
        watched.prepare(loader)
        persisting = attributes(loader).get("_iterator")
        if self.joins_late and persisting is not None and tap_of(persisting) is not watched.tap:
            watched.tap_running(persisting, loader)

    def _begin_epoch(self, loader: Any, iterator: Any, watched: WatchedDataLoader, began: int) -> None:
        watched.describe(loader, *_workers_and_prefetch(loader, attributes(iterator)))
        watched.opened(began)
        self._hold(loader, iterator, watched)

    def _hold(self, loader: Any, iterator: Any, watched: WatchedDataLoader) -> None:
        held, watched.iterator = vars(iterator), weakref.ref(iterator)
        held[_WATCHED], watched.meter.epoch_length = watched, self.known(loader).length
        if retune.has_own_workers(iterator):
            rehearsal.check_parts(loader, iterator)
        # In `for batch in DataLoader(...)`, only the iterator lives on. A reference to the loader itself would
        # make a cycle that keeps persistent workers running.
        if type(loader) is sys.modules[TORCH_MODULE].DataLoader:
            likeness = held[_LIKENESS] = retune.likeness_of(loader)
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
        if self.joins_late and not worker.in_worker:
            attributes(iterator)[_MET] = self._registry.connection.address
        return iterator

    @transparent
    def _next(self, original: Any, iterator: Any) -> Any:
        held = iterator.__dict__
        watched = held.get(_WATCHED)
        if watched and watched.meter.calls_in_epoch < watched.meter.plain_until and not watched.is_due:
            is_as_made = retune.RELAY not in held and sampler_pace.PACED not in held
            advance = original if is_as_made else functools.partial(retune.advance, original)
            return watched.plain.plain_call(advance, iterator)
        watched = None if worker.in_worker else self._watched_at_call(iterator)
        if watched is None:
            return retune.advance(original, iterator)
        if watched.is_due:
            self._registry.connection.guarded(lambda: _change(watched, original, iterator))
        return watched.call(retune.advance, original, iterator)

    def _watched_at_call(self, iterator: Any) -> WatchedDataLoader | None:
        connection, held = self._registry.connection, vars(iterator)
        if connection.lost and self.on_lost:
            connection.guarded(self.on_lost)
        watched = held.get(_WATCHED)
        if watched is not None and watched.reporter.connection is connection:
            return watched
        held.pop(_WATCHED, None)
        is_new = self.joins_late and not connection.lost and held.get(_MET) != connection.address
        if not self._adopt(iterator) and is_new:
            held[_MET] = connection.address
            connection.guarded(lambda: self._join(iterator))
        return held.get(_WATCHED)

    def _join(self, iterator: Any) -> None:
        """Take up an iterator that is under way."""
        held, current = vars(iterator), retune.active(iterator)
        loader = running.loader_of(iterator)
        if loader is None:
            loader = held[_LIKENESS] if _LIKENESS in held else running.loader_like(iterator)
        if watched := self._watching(loader):
            if not self.known(loader).own_window:
                self._note_own_settings(loader)
            self._hold(loader, iterator, watched)
            watched.tap_running(current, loader)
            watched.describe(loader, *_workers_and_prefetch(loader, vars(current)), Warmup.usual())
            watched.meter.join_epoch(held.get("_num_yielded", 0))
            watched.note_where_iterated()

    def _adopt(self, iterator: Any) -> WatchedDataLoader | None:
        """For a subclass of DataLoader whose `__iter__` is all its own."""
        tap = tap_of(iterator)
        for watched in self._registry.loaders if tap else ():
            if isinstance(watched, WatchedDataLoader) and watched.tap is tap:
                self._registry.connection.guarded(functools.partial(_take_up, watched, vars(iterator)))
        return vars(iterator).get(_WATCHED)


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


def _workers_and_prefetch(loader: Any, iterator_fields: dict[str, Any]) -> tuple[int, int | None]:
    """An iterator goes on with the settings that it began with, whatever is done to its loader."""
    settings = attributes(loader)
    workers = iterator_fields.get("_num_workers", settings.get("num_workers", 0))
    return workers, iterator_fields.get("_prefetch_factor", settings.get("prefetch_factor"))


def _change(watched: WatchedDataLoader, original: Any, iterator: Any) -> None:
    loader = watched.owner()
    if loader is not None and not retune.is_changing(iterator):
        rehearsal.rehearse(original, loader)
    watched.apply(iterator)


def _take_up(watched: WatchedDataLoader, iterator_fields: dict[str, Any]) -> None:
    iterator_fields[_WATCHED] = watched
    watched.meter.expect_epoch()
    watched.describe(watched.owner(), *_workers_and_prefetch(watched.owner(), iterator_fields))
    if calls_made := iterator_fields.get("_num_yielded"):
        watched.meter.join_epoch(calls_made)
