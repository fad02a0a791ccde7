"""`dltui.watch`: any iterable as a loader."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from time import perf_counter_ns
from typing import Any, TypeVar, cast

from dltui.model.events import WATCH_VARIABLE
from dltui.probe import job, worker
from dltui.probe.dataloader import MODULE
from dltui.probe.effort import Effort
from dltui.probe.lanes import Lane
from dltui.probe.origins import Origin
from dltui.probe.stages import current

T = TypeVar("T")
_EFFORT_EVERY_NS = 30_000_000


class _Watched:
    """Stands in for the iterable as far as it can."""

    def __init__(self, iterable: Any, lane: Lane) -> None:
        vars(self).update(_iterable=iterable, _lane=lane)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._iterable)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._iterable, name, value)

    def __enter__(self) -> Any:
        entered = self._iterable.__enter__()
        return self if entered is self._iterable else entered

    def __exit__(self, *raised: Any) -> Any:
        return self._iterable.__exit__(*raised)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_iterable"), name)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return watch, (self._iterable, self._lane.name)

    def __iter__(self) -> Iterator[Any]:
        if worker.in_worker:
            return iter(self._iterable)
        began, iterator = perf_counter_ns(), iter(self._iterable)
        self._lane.channel.link.guarded(lambda: self._lane.begin_epoch(began, perf_counter_ns()))
        return _WatchedIterator(iterator, self._lane)


class _WatchedSized(_Watched):
    def __len__(self) -> int:
        return len(self._iterable)

    def __getitem__(self, index: Any) -> Any:
        return self._iterable[index]


class _WatchedIterator(_Watched):
    def __iter__(self) -> _WatchedIterator:
        return self

    def __next__(self) -> Any:
        channel, thread = self._lane.channel, threading.get_ident()
        outer, current.channel = current.channel, channel
        channel.busy[thread] = "consumer", perf_counter_ns()
        before = Effort.now() if perf_counter_ns() >= self._lane.effort_due else None
        try:
            return self._lane.timed(next, self._iterable)
        finally:
            if before:
                before.account(channel, 1)
                self._lane.effort_due = before.wall + _EFFORT_EVERY_NS
            channel.busy.pop(thread, None)
            current.channel = outer


class _WatchedSizedIterator(_WatchedIterator, _WatchedSized):
    pass


def watch(iterable: Iterable[T], name: str = "train") -> Iterable[T]:
    """Pass an iterable's items through, and show it under `name` in a `dltui run` session.

    Outside a session it returns the iterable itself. A DataLoader is watched anyway, and only gets the name.
    """
    own = job.watcher() if os.environ.get(WATCH_VARIABLE) and not worker.in_worker else None
    if own is None:
        return iterable
    if isinstance(iterable, getattr(sys.modules.get(MODULE), "DataLoader", ())):
        own.link.guarded(lambda: own.loaders.names.update({own.loaders.remember(iterable): str(name)}))
        return iterable
    watched: list[Any] = [iterable]

    def wrap() -> None:
        source = f"{type(iterable).__name__} at {Origin.here().site}"
        if lane := own.lane(Lane, name, lambda _: True, str(name), source, "iterable"):
            lane.announce({})
            lane.between_epochs = True
            kinds = (
                (_WatchedIterator, _WatchedSizedIterator)
                if isinstance(iterable, Iterator)
                else (_Watched, _WatchedSized)
            )
            watched.append(kinds[hasattr(iterable, "__len__")](iterable, lane))

    own.link.guarded(wrap)
    return cast("Iterable[T]", watched[-1])
