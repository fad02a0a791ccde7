"""Why a fetch took its time: computing, waiting for a core, or blocked on something else."""

from __future__ import annotations

import os
import resource
import time
from typing import NamedTuple

from dltui.probe.channel import Channel

COST_NS = 40_000
_BLOCK_BYTES = 512


def _delay_ns() -> int | None:
    """How long this thread has been ready to run without a core."""
    try:
        descriptor = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        try:
            return int(os.read(descriptor, 128).split()[1])
        finally:
            os.close(descriptor)
    except (OSError, IndexError, ValueError):
        return None


class Effort(NamedTuple):
    wall: int
    cpu: int
    """Of the whole process, since a fetch may hand its work to threads."""
    own_cpu: int
    delay: int | None
    disk: int

    @classmethod
    def now(cls) -> Effort:
        disk = resource.getrusage(resource.RUSAGE_SELF).ru_inblock * _BLOCK_BYTES
        return cls(time.perf_counter_ns(), time.process_time_ns(), time.thread_time_ns(), _delay_ns(), disk)

    def account(self, channel: Channel, weight: int) -> None:
        """Count what has been spent since."""
        for name, then, now in zip(self._fields, self, self.now(), strict=True):
            if then is not None and now is not None:
                channel.add_count(f"fetch.{name}", (now - then) * weight)
        channel.add_count("fetch.batches", weight)
