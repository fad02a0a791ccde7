"""The loaders that one process of a job has used, and its connection to the engine."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from time import perf_counter_ns
from typing import Any, TypeVar

from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.sightings import SightingsGauge, tell_of_process
from dltui.probe.measure.spans import set_process_reporter
from dltui.probe.safety.forks import keep_forever
from dltui.probe.safety.locking import RLock
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.commands import LoaderChange

L = TypeVar("L", bound=WatchedLoader)
_MOST_LOADERS = 64  # at a time
_CROWDED = 48  # Once so many have been made, one takes the place of an earlier one with its name,
_MOST_MADE = 1000  # and after so many, of any earlier one.
_GONE_BUT_KEPT = 16  # The job may make these anew, as it may its validation's for each epoch.
_EXIT_PATIENCE_S = 0.5


@dataclass
class _Place:
    key: Hashable
    name: str
    """Without the number that tells it from others."""
    taken_at: int = 0


class Registry:
    def __init__(self, address: str) -> None:
        self.connection = Connection(address, on_change=self._pass_on)
        self.joins_late = False
        """Whether loaders may be older than the hooks."""
        self.on_lost: Callable[[], None] | None = None
        """It is run at the first call after the engine has gone."""
        self.forget()
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self._finish)

    def reconnect(self, address: str) -> None:
        """Begin anew, for another session."""
        self.connection.lost = True
        self.connection.close()
        self.connection = Connection(address, on_change=self._pass_on)
        self.forget()

    def _after_fork(self) -> None:
        """A forked rank has loaders of its own. Its parent's may hold CUDA objects, such as a sampler's indices."""
        keep_forever(self.loaders)
        self.forget()

    def forget(self) -> None:
        self.loaders: list[Any] = []
        self.by_owner: dict[int, Any] = {}
        """Some of those, by the `id` of the job's object. Another object may have that `id` by now."""
        self._places: dict[Any, _Place] = {}
        self._made = Counter[str]()
        """How many entries there have been with each name."""
        self._lock = RLock()
        self.connection.reporters.clear()
        set_process_reporter(None)

    def find_or_add(self, kind: type[L], key: Hashable, is_free: Callable[[L], bool], identity: Identity) -> L | None:
        """The entry of an earlier loader with this key that is no longer used, or a new one."""
        with self._lock:
            loader = self._earlier(kind, key, is_free, identity.name) or self._add(kind, key, identity)
            if loader:
                self._places[loader].taken_at = perf_counter_ns()
            return loader

    def _earlier(self, kind: type[L], key: Hashable, is_free: Callable[[L], bool], name: str) -> L | None:
        places = [(each, place) for each, place in self._places.items() if type(each) is kind]
        if loader := next((each for each, place in places if place.key == key and is_free(each)), None):
            return loader
        made = self._made.total()
        if made < _CROWDED:
            return None
        if unused := [each for each, place in places if place.name == name and is_free(each)]:
            self.connection.notice_once(f"The job makes so many loaders like {name} that later ones count as one.")
            return unused[-1]
        if made >= _MOST_MADE and (gone := [each for each, _ in places if each.is_gone]):
            self.connection.notice_once(
                f"The job makes so many loaders that later ones count as {gone[-1].identity.name}."
            )
            return gone[-1]
        return None

    def _add(self, kind: type[L], key: Hashable, identity: Identity) -> L | None:
        self._drop_the_long_gone()
        if len(self.loaders) >= _MOST_LOADERS:
            self.connection.report_fault(OverflowError(f"only {_MOST_LOADERS} loaders at a time are watched"))
            return None
        name, made = identity.name, self._made.total()
        if not made:  # multiprocessing's children leave without atexit
            multiprocessing.util.Finalize(None, self._finish, exitpriority=0)
        self._made[name] += 1
        if self._made[name] > 1:
            identity = replace(identity, name=f"{name} {self._made[name]}")
        loader = kind(Reporter(self.connection, f"{os.getpid()}/{made}"), identity)
        self._places[loader] = _Place(key, name)
        self.loaders = list(self._places)
        if not made:
            self.connection.guarded(lambda: tell_of_process(loader.reporter))
        SightingsGauge(loader.reporter)
        self.connection.start()
        return loader

    def _drop_the_long_gone(self) -> None:
        """Their trials end, and their places are free again."""
        if len(self.loaders) < _CROWDED:
            return
        gone = [each for each in self.loaders if each.is_gone]
        gone.sort(key=lambda each: max(each.meter.last_end, self._places[each].taken_at), reverse=True)
        kept = min(_GONE_BUT_KEPT, _MOST_LOADERS - 1 - (len(self.loaders) - len(gone)))
        for loader in gone[max(0, kept) :]:
            del self._places[loader]
            self.connection.guarded(loader.end)
        self.loaders = list(self._places)
        self.by_owner = {owner: each for owner, each in self.by_owner.items() if each in self._places}

    def _finish(self) -> None:
        for loader in self.loaders:
            self.connection.guarded(loader.finish)
        if self.loaders:
            self.connection.drain(_EXIT_PATIENCE_S)

    def _pass_on(self, change: LoaderChange) -> None:
        for loader in self.loaders:
            if loader.reporter.key == change["reporter"]:
                loader.ask_for(change)
