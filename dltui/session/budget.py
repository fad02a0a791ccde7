"""How much of a disk a session may take. Every figure follows from the space that is free now."""

from __future__ import annotations

import os
from dataclasses import dataclass

MIB = 1 << 20
_MOST_RECORDED = 896 * MIB
_MOST_RECENT = 32 * MIB
_MOST_OUTPUT = 64 * MIB
_RECORDED_SHARE = 0.04
_OUTPUT_SHARE = 0.01
_USEFUL_BYTES = MIB
_ENOUGH_FOR_A_MACHINE = 112 * MIB


def free_bytes(place: int | str | os.PathLike[str]) -> int:
    """What a user may still write on the disk of a path or a descriptor. It hangs if that disk does."""
    disk = os.statvfs(place)
    if not disk.f_blocks:  # some network file systems tell no size at all
        return 1 << 50
    return disk.f_bavail * disk.f_frsize


def output_budget(free: int) -> int:
    """The most that a job's output file may hold."""
    least = min(_USEFUL_BYTES // 4, free // 16)
    return min(_MOST_OUTPUT, max(int(free * _OUTPUT_SHARE), least))


@dataclass(frozen=True)
class Budget:
    """The most bytes that one machine's files may ever take."""

    events: int
    calls: int
    checkpoints: int
    recent: int

    @classmethod
    def of(cls, free: int, machines: int = 1) -> Budget:
        """The machines that record into one session divide its share between them."""
        # On a tiny disk the usual share would not hold a screenful of figures.
        least = min(_USEFUL_BYTES, free // 4)
        share = max(int(free * _RECORDED_SHARE), least) // max(machines, 1)
        whole = min(share, max(_MOST_RECORDED // max(machines, 1), _ENOUGH_FOR_A_MACHINE))
        recent = min(_MOST_RECENT, whole // 2)
        rest = whole - recent
        return cls(events=int(rest * 0.58), calls=int(rest * 0.36), checkpoints=int(rest * 0.06), recent=recent)
