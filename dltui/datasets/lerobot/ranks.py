"""Who deals a stream's samples out among the ranks: the stream itself, or the loader that is reading it."""

from __future__ import annotations

import inspect
import os
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset


class Share(NamedTuple):
    """The part of a stream that a process reads."""

    rank: int
    ranks: int
    batch: int = 1
    """How many samples its reader takes at once. A short batch in mid-epoch would be padded or cut."""
    is_dealt_out: bool = False
    """Its reader splits it among the ranks, so to split it beforehand would lose samples."""


def _samples_dealt_at_once(reader: Any) -> int | None:
    """None unless `reader` hands on to each of several processes its part of what it reads."""
    if not isinstance(reader, (DataLoader, IterableDataset)):
        return None
    for holder in (reader, vars(reader).get("state")):
        processes = getattr(holder, "num_processes", None)
        if isinstance(processes, int) and processes > 1 and hasattr(holder, "process_index"):
            batch = getattr(reader, "batch_size", None) or 1
            # A loader deals out whole batches. A dataset gathers a batch for every process before it picks its own.
            if isinstance(reader, DataLoader):
                return batch
            return batch * processes
    return None


def share_under_a_dealer() -> Share | None:
    """The whole stream, if one of the callers splits it among the ranks, as accelerate's loaders do.

    Only the stack tells, since the same job may also read a loader that it has not given to accelerate. A forked
    worker still has the stack that started it.
    """
    frame = inspect.currentframe()
    while frame is not None:
        # Reading a frame's locals keeps them alive, so the frames of the training loop are left alone.
        if frame.f_code.co_name in ("__iter__", "__len__"):
            batch = _samples_dealt_at_once(frame.f_locals.get("self"))
            if batch is not None:
                return Share(0, 1, batch, is_dealt_out=True)
        frame = frame.f_back
    return None


def share_in_process_group() -> Share | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Share(torch.distributed.get_rank(), torch.distributed.get_world_size())
    return None


def share_in_environment() -> Share:
    return Share(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
