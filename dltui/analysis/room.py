"""Whether other settings would fit in memory and in /dev/shm."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from dltui.model.units import size
from dltui.session.state import Trial

_USABLE = 0.8
_UNSEEN_WORKER_BYTES = 64 << 20


def why_too_big(trials: Iterable[Trial], settings: Mapping[str, Any], system: Mapping[str, Any]) -> str | None:
    """It counts the new workers and batches in full, since for a while the old ones may be there too."""
    private = batches = 0.0
    for trial in trials:
        wanted, counts = {**trial.knobs, **settings}, trial.totals().counts
        workers = wanted.get("workers") or 0
        each = max((float(row.get("private") or 0) for row in trial.processes[1:]), default=0) or _UNSEEN_WORKER_BYTES
        private += each * workers * (workers != trial.knobs.get("workers"))
        scale = (wanted.get("batch_size") or 1) / (trial.knobs.get("batch_size") or 1)
        batch = counts.get("handoff.bytes", 0) / max(1, counts.get("handoff.batches", 0)) * scale
        batches += batch * workers * (wanted.get("prefetch") or 2)
    shm_free = system["shm_size"] - system["shm_used"] if system.get("shm_size") else None
    for what, needed, free in (("memory", private + batches, system.get("available")), ("/dev/shm", batches, shm_free)):
        if free is not None and needed > _USABLE * free:
            return f"that would take about {size(needed)} of {what}, and {size(free)} is free"
    return None
