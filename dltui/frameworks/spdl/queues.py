"""An SPDL queue's figures, counted as items pass, with SPDL's own definitions."""

from __future__ import annotations

import weakref
from time import perf_counter_ns
from typing import Any

from dltui.protocol.events import QueueReading


class QueueMeter:
    """The pipeline's thread only adds to the totals, and the probe's only reads them, so neither takes a lock."""

    def __init__(self, name: str, queue: Any, feeds_consumer: bool) -> None:
        self._name, self._feeds_consumer = name, feeds_consumer
        self.puts = self.put_ns = self.gets = self.get_ns = 0
        self._reported = (0, 0, 0, 0)
        self._state = self._reported_state = (perf_counter_ns(), 0, 0, 0)
        """When the level last changed, the level, and the integrals of the level and of not being empty."""
        queue = getattr(queue, "_async_queue", queue)
        store = queue if hasattr(queue, "_maxsize") else queue._queue
        self._capacity = store.maxsize
        self._count(store)
        self._time(queue)

    def _at(self, now: int, change: int = 0) -> tuple[int, int, int, int]:
        since, items, item_ns, occupied_ns = self._state
        passed = max(0, now - since)
        if items:
            occupied_ns += passed
        return since + passed, items + change, item_ns + items * passed, occupied_ns

    def _count(self, store: Any) -> None:
        put = type(store)._put
        get = type(store)._get
        owner = weakref.ref(store)

        def counted_put(item: Any) -> None:
            put(owner(), item)
            self._state = self._at(perf_counter_ns(), 1)

        def counted_get() -> Any:
            item = get(owner())
            self._state = self._at(perf_counter_ns(), -1)
            self.gets += 1
            return item

        store._put, store._get = counted_put, counted_get

    def _time(self, queue: Any) -> None:
        put = type(queue).put
        get = type(queue).get
        owner = weakref.ref(queue)

        async def timed_put(item: Any) -> Any:
            began = perf_counter_ns()
            result = await put(owner(), item)
            self.put_ns += perf_counter_ns() - began
            self.puts += 1
            return result

        async def timed_get() -> Any:
            began = perf_counter_ns()
            item = await get(owner())
            self.get_ns += perf_counter_ns() - began
            return item

        queue.put, queue.get = timed_put, timed_get

    def take(self, until: int) -> QueueReading:
        state, flows = self._at(until), (self.puts, self.put_ns, self.gets, self.get_ns)
        ns, _, item_ns, occupied_ns = (now - then for now, then in zip(state, self._reported_state, strict=True))
        puts, put_ns, gets, get_ns = (now - then for now, then in zip(flows, self._reported, strict=True))
        self._reported_state = state
        self._reported = flows
        ns = max(ns, 1)
        return {
            "name": self._name,
            "capacity": self._capacity,
            "seconds": round(ns / 1e9, 5),
            "fill": round(max(0, item_ns) / ns, 3),
            "occupied": round(min(1, max(0, occupied_ns) / ns), 4),
            "feeds_consumer": self._feeds_consumer,
            "puts": puts,
            "put_ns": put_ns,
            "gets": gets,
            "get_ns": get_ns,
        }
