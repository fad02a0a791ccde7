"""The loaders that one process of a job has used, and its connection to the engine."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar

from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.spans import set_process_reporter
from dltui.probe.safety.forks import keep_forever
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.commands import LoaderChange

L = TypeVar("L", bound=WatchedLoader)
_MOST_LOADERS = 64
_CROWDED = 48  # the other places are kept for loaders with new names
_EXIT_PATIENCE_S = 0.5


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

    def entries(self) -> list[tuple[Hashable, Any]]:
        return list(zip(self._keys, self.loaders, strict=False))

    def _after_fork(self) -> None:
        """A forked rank has loaders of its own. Its parent's may hold CUDA objects, such as a sampler's indices."""
        keep_forever(self.loaders)
        self.forget()

    def forget(self) -> None:
        self.loaders: list[Any] = []
        self.by_owner: dict[int, Any] = {}
        """Some of those, by the `id` of the job's object. Another object may have that `id` by now."""
        self._keys: list[Hashable] = []
        self._by_name: dict[str, list[Any]] = {}
        self._lock = threading.RLock()
        self.connection.reporters.clear()
        set_process_reporter(None)

    def find_or_add(self, kind: type[L], key: Hashable, is_free: Callable[[L], bool], identity: Identity) -> L | None:
        """The entry of an earlier loader with this key that is no longer used, or a new one."""
        with self._lock:
            known = self.entries()
            if loader := next((loader for own, loader in known if own == key and is_free(loader)), None):
                return loader
            name = identity.name
            alike = self._by_name.get(name, [])
            if len(known) >= _CROWDED and (unused := [each for each in alike if type(each) is kind and is_free(each)]):
                self.connection.notice_once(f"The job makes so many loaders like {name} that later ones count as one.")
                return unused[-1]
            if len(known) >= _MOST_LOADERS:
                self.connection.report_fault(
                    OverflowError(f"only the first {_MOST_LOADERS} loaders of a process are watched")
                )
                return None
            if not known:  # multiprocessing's children leave without atexit
                multiprocessing.util.Finalize(None, self._finish, exitpriority=0)
            if alike:
                identity = replace(identity, name=f"{name} {len(alike) + 1}")
            loader = kind(Reporter(self.connection, f"{os.getpid()}/{len(known)}"), identity)
            self._keys, self.loaders = [*self._keys[: len(known)], key], [*self.loaders, loader]
            self._by_name[name] = [*alike, loader]
            self.connection.start()
            return loader

    def _finish(self) -> None:
        for loader in self.loaders:
            self.connection.guarded(loader.meter.finish)
        if self.loaders:
            self.connection.drain(_EXIT_PATIENCE_S)

    def _pass_on(self, change: LoaderChange) -> None:
        for loader in self.loaders:
            if loader.reporter.key == change["reporter"]:
                loader.ask_for(change)
