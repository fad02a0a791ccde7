"""What the list of jobs says of a job's container."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace

from dltui.engine.system.containers import container_of, shared_memory_of
from dltui.engine.system.withheld import how_to_get, shows_control_groups, withheld_of
from dltui.model.cgroup import Cgroup
from dltui.report.job_list import JobRow

_MIB = 1 << 20


def _cores_of(ranks: Iterable[int], quota: float | None) -> float | None:
    cpus: set[int] = set()
    for pid in ranks:
        with contextlib.suppress(OSError):  # It has just ended.
            cpus |= os.sched_getaffinity(pid)
    if not (cpus and shows_control_groups()):
        return None
    return min(len(cpus), quota or len(cpus))


def what_is_withheld(rows: Iterable[JobRow]) -> list[str]:
    """The lines on how to get what the system keeps from dltui, here and in these jobs' containers."""
    pids = [os.getpid(), *(row.pid for row in rows if row.in_container)]
    return how_to_get(dict.fromkeys(name for pid in pids for name in withheld_of(pid)))


def with_limits(row: JobRow, ranks: Iterable[int]) -> JobRow:
    """Adds the limits of the job's container. Where each rank has its own, they are those of the first."""
    containers = {pid: container for pid in ranks if (container := container_of(pid))}
    if not containers:
        return row
    first, container = next(iter(containers.items()))
    group, (used, size) = Cgroup(pid=first), shared_memory_of(first)
    return replace(
        row,
        in_container=True,
        container_id=container.id,
        cores_allowed=_cores_of((pid for pid, each in containers.items() if each == container), group.quota),
        memory_limit_mb=group.memory_limit and group.memory_limit / _MIB,
        shm_used_mb=used and used / _MIB,
        shm_size_mb=size and size / _MIB,
    )
