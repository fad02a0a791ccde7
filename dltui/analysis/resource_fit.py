"""Whether other settings would fit in memory, in /dev/shm and within the limit on open files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dltui.model.units import size
from dltui.session.state import Trial

_USABLE = 0.8
_UNSEEN_WORKER_BYTES = 64 << 20
_DESCRIPTORS_PER_WORKER = 4
_BATCHES_IN_HAND = 2  # one that is being made or used, and the one before it


@dataclass(frozen=True)
class BatchCost:
    """What a batch takes on its way from a worker."""

    bytes: float = 0
    descriptors: float = 0


@dataclass(frozen=True)
class Footprint:
    """A running loader, and what it uses now."""

    trial: Trial
    batch: BatchCost
    files: float | None
    """The most that any of its processes has open."""
    files_limit: float | None
    keeps_its_workers: bool = False
    """Whether any change starts new workers beside those that it has."""

    @classmethod
    def recorded(cls, trial: Trial) -> Footprint:
        count, rows = trial.totals().count, trial.processes
        batches = max(1, count("handoff.batches"))
        batch = BatchCost(count("handoff.bytes") / batches, count("handoff.descriptors") / batches)
        files = max((row["files"] for row in rows if row.get("files")), default=None)
        files_limit = min((row["files_limit"] for row in rows if row.get("files_limit")), default=None)
        return cls(trial, batch, files, files_limit)


def _why_too_many_files(loader: Footprint, workers: int, prefetch: int) -> str | None:
    """A worker keeps a descriptor for each tensor that it has ready, and the consumer for each that came early."""
    if loader.files is None or not loader.files_limit or loader.files_limit < 0:
        return None
    batches = max(1, workers - 1) * prefetch + _BATCHES_IN_HAND
    needed = batches * loader.batch.descriptors + workers * _DESCRIPTORS_PER_WORKER
    if needed <= _USABLE * (free := loader.files_limit - loader.files):
        return None
    return f"that could take {needed:,.0f} more open files in one process, and its limit (ulimit -n) leaves {free:,.0f}"


def why_too_big(loaders: Iterable[Footprint], settings: Mapping[str, Any], system: Mapping[str, Any]) -> str | None:
    """It counts the new workers and batches in full, since for a while the old ones may be there too."""
    private = batches = 0.0
    for loader in loaders:
        trial, wanted = loader.trial, {**loader.trial.knobs, **settings}
        workers, prefetch = wanted.get("workers") or 0, wanted.get("prefetch") or 2
        scale = (wanted.get("batch_size") or 1) / (trial.knobs.get("batch_size") or 1)
        same_workers = workers == trial.knobs.get("workers") and not loader.keeps_its_workers
        if not workers or (same_workers and scale <= 1 and prefetch <= (trial.knobs.get("prefetch") or 2)):
            continue
        if reason := _why_too_many_files(loader, workers, prefetch):
            return reason
        each = max((float(row.get("private") or 0) for row in trial.processes[1:]), default=0) or _UNSEEN_WORKER_BYTES
        if not same_workers:
            private += each * workers
        batches += loader.batch.bytes * scale * workers * prefetch
    shm_free = None
    if system.get("shm_size"):
        shm_free = system["shm_size"] - system["shm_used"]
    for what, needed, free in (("memory", private + batches, system.get("available")), ("/dev/shm", batches, shm_free)):
        if free is not None and needed > _USABLE * free:
            return f"that would take about {size(needed)} of {what}, and {size(free)} is free"
    return None
