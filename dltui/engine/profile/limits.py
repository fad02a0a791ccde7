"""Stopping a profile that would run the machine out of memory, or never end."""

from __future__ import annotations

from dltui.analysis.findings.causes.stalled import where_stuck
from dltui.engine.system.machine import MachineReader
from dltui.engine.system.sampler import TreeUsage
from dltui.model.units import seconds, size
from dltui.session.state import Trial

_MIB = 1 << 20
_SHORTEST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 1.0
_FASTEST_BYTES_A_CORE_S = 8 << 30  # No core fills memory faster than this.
_STEADY_BYTES = 32 * _MIB
_IDLE_CORES = 0.08
_IDLE_PATIENCE_S, _BUSY_PATIENCE_S = 20, 600


class MemoryLimit:
    def __init__(self, machine: MachineReader, usage: TreeUsage, limit_mb: float | None) -> None:
        self._machine = machine
        self._usage = usage
        self._limit = limit_mb and limit_mb * _MIB
        self._reserve = min(max(0.03 * machine.machine.memory, 64 * _MIB), 2048 * _MIB)
        self._available = machine.available()
        self.pause_s = _SHORTEST_PAUSE_S
        """Until the next check. It is longer while memory is steady, and could not run out in that time."""

    def _next_pause_s(self, falling: float) -> float:
        if self._limit or falling > _STEADY_BYTES:
            return _SHORTEST_PAUSE_S
        safe_s = (self._available - self._reserve) / (_FASTEST_BYTES_A_CORE_S * self._machine.machine.cores)
        return min(max(safe_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)

    def check(self) -> str | None:
        """Why the trial must end now, if it must."""
        available = self._machine.available()
        falling = max(0, self._available - available) * _SHORTEST_PAUSE_S / self.pause_s
        self._available = available
        self.pause_s = self._next_pause_s(falling)
        if available - 2 * falling < self._reserve:  # memory goes on falling until the kill takes effect
            total = size(self._machine.machine.memory)
            return f"stopped before memory ran out: {size(available)} of {total} was left"
        # The resident sizes cost next to nothing, and their sum is never too low.
        if self._limit and sum(process.resident for process in self._usage.tree()) > self._limit:
            self._usage.sweep_memory()
            if (used := self._usage.memory or 0) > self._limit:
                return f"stopped at {size(used)} of memory, over the limit of {size(self._limit)}"
        return None


class StallLimit:
    """For a trial that is meant to end. One that computes is given more time, as it may be filling a buffer."""

    def __init__(self, trial: Trial, usage: TreeUsage, patience_s: float | None) -> None:
        self._trial = trial
        self._usage = usage
        self._patience_s = patience_s
        self._sign: object = None
        self._since = self._idle_since = 0.0

    def check(self, now: float) -> str | None:
        trial = self._trial
        sign = (trial.status, trial.progress, trial.last_call, len(trial.first_samples_s))
        if sign != self._sign:
            self._sign = sign
            self._since = self._idle_since = now
        if self._usage.cores_now > _IDLE_CORES or trial.status == "starting":
            self._idle_since = now
        if not self._has_run_out(now):
            return None
        return f"stalled: no progress for {seconds(now - self._since)}{where_stuck(trial)} (--timeout allows longer)"

    def _has_run_out(self, now: float) -> bool:
        if self._patience_s:
            return now - self._since > self._patience_s
        usual_s = float(self._trial.knobs.get("step_ms", 0)) / 1000 + 3 * self._trial.current.latency.high / 1e9
        return now - self._idle_since > _IDLE_PATIENCE_S + usual_s or now - self._since > _BUSY_PATIENCE_S + usual_s
