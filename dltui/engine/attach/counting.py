"""Counting the batches of a loader without workers. Its iterator counts them, and a stack shows where that is."""

from __future__ import annotations

import asyncio
import contextlib
import time

from dltui.engine.attach import spy
from dltui.engine.attach.remote_fields import RemoteField, memory_of
from dltui.engine.attach.spied_stacks import framework_waiting_in
from dltui.engine.outside.observer import Observer

_WORKERS_QUIET_S = 10
_FIRST_SEARCH_S = 0.9  # By then, workers that are in use have as a rule been asked for a batch.
_SEARCH_EVERY_S = 10  # Each search runs py-spy once.
_MOST_IN_A_ROW = 8  # A search finds nothing unless the job is in its loader, so several may follow each other at once.
_LEFT_AFTER_S = 30


class IteratorCount:
    def __init__(self, field: RemoteField, first: int) -> None:
        self._field, self._last = field, first
        self._changed_at = time.perf_counter()

    def take(self) -> int | None:
        """The batches since the last call. None once the epoch has ended, or the job has left the iterator."""
        count, now = self._field.value(), time.perf_counter()
        if count is None or count < self._last or now - self._changed_at > _LEFT_AFTER_S:
            return None
        added, self._last = count - self._last, count
        if added:
            self._changed_at = now
        return added


class CountSearch:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._search: asyncio.Future[None] | None = None
        self._paid_until = 0.0

    def go_on(self) -> None:
        """Looks for the iterator, if nothing else counts the rank's batches and the cost allows it."""
        now = time.perf_counter()
        if (self._search and not self._search.done()) or now < self._paid_until or not self._is_needed(now):
            return
        self._paid_until = max(self._paid_until, now - _MOST_IN_A_ROW * _SEARCH_EVERY_S) + _SEARCH_EVERY_S
        self._search = asyncio.ensure_future(self._find())

    def stop(self) -> None:
        if self._search:
            self._search.cancel()

    def _is_needed(self, now: float) -> bool:
        observer = self._observer
        if observer.counter or (observer.crews and now - observer.began < _FIRST_SEARCH_S):
            return False
        if any(crew.busy for crew in observer.crews):
            return False
        return observer.workers_asked_at is None or now - observer.workers_asked_at > _WORKERS_QUIET_S

    async def _find(self) -> None:
        pid = self._observer.pid
        with contextlib.suppress(spy.SpyFailed):
            for frame, address in await spy.receivers(pid):
                if (framework := framework_waiting_in(frame)) and framework.counts_batches_in:
                    field = RemoteField(memory_of(pid), address, framework.counts_batches_in)
                    if (first := field.value()) is not None:
                        self._observer.count_with(IteratorCount(field, first))
                        return
