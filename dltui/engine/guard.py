"""Stopping a profile before it runs the machine out of memory."""

from __future__ import annotations

from dltui.engine import processes
from dltui.engine.machine import MachineReader
from dltui.engine.usage import UsageMeter
from dltui.model.units import size

_MIB = 1 << 20


class MemoryGuard:
    def __init__(self, machine: MachineReader, meter: UsageMeter, limit_mb: float | None) -> None:
        self._machine = machine
        self._meter = meter
        self._limit = limit_mb and limit_mb * _MIB
        self._reserve = min(max(0.03 * machine.machine.memory, 64 * _MIB), 2048 * _MIB)
        self._available = machine.available()

    def check(self) -> str | None:
        """Why the trial must end now, if it must."""
        available = self._machine.available()
        falling, self._available = max(0, self._available - available), available
        if available - 2 * falling < self._reserve:  # it may fall as fast again before the kill lands
            total = size(self._machine.machine.memory)
            return f"stopped before memory ran out: {size(available)} of {total} was left"
        if self._limit and processes.resident_bytes(self._meter.tree()) > self._limit:
            self._meter.sweep_memory()
            if (used := self._meter.memory or 0) > self._limit:
                return f"stopped at {size(used)} of memory, over the limit of {size(self._limit)}"
        return None
