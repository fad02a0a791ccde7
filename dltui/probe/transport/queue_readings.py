"""Readings of how full queues are, summed up for a report."""

from __future__ import annotations

from time import perf_counter_ns

from dltui.protocol.events import QueueReading


class QueueReadings:
    def __init__(self) -> None:
        self._readings: dict[str, list[tuple[int, int]]] = {}
        self._since = perf_counter_ns()

    def __bool__(self) -> bool:
        return bool(self._readings)

    def add(self, name: str, items: int, capacity: int) -> None:
        self._readings.setdefault(name, []).append((items, capacity))

    def take(self) -> list[QueueReading]:
        now = perf_counter_ns()
        readings = self._readings
        self._readings = {}
        seconds, self._since = (now - self._since) / 1e9, now
        return [
            {
                "name": name,
                "capacity": own[-1][1],
                "seconds": round(seconds, 4),
                "fill": round(sum(items for items, _ in own) / len(own), 3),
                "occupied": round(sum(items > 0 for items, _ in own) / len(own), 3),
            }
            for name, own in tuple(readings.items())
            if own
        ]
