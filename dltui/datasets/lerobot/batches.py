"""Counting the frames and the episodes in a batch, from whichever reader it comes."""

from __future__ import annotations

import sys
from typing import Any

from dltui.probe.measure.batches import count_collated, some_indices
from dltui.probe.measure.spans import count


def count_frames(batch: Any) -> int:
    episodes = some_indices(batch.get("episode_index"), most=sys.maxsize)
    if not episodes:
        return count_collated(batch)
    count("episodes", len(set(episodes)))
    count("batches")
    return len(episodes)
