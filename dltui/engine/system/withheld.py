"""What a sandbox keeps from dltui, found by trying to read it, and how the user gets it back."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from dltui.engine.system import procfs
from dltui.engine.system.containers import mounts

CGROUP = "cgroup"
GPU_PIDS = (
    "The job's share of the GPU is not shown: NVML gives the host's pids, which mean nothing in this container. "
    "Attach from the host, or start the container with --pid=host."
)
_NO_CGROUP = (
    "The control group's files are hidden, so a quota or a memory limit is not known, and the totals shown are the "
    "machine's. Mount /sys/fs/cgroup, read-only, or attach from the host."
)
_FROM_THE_KERNEL = "An ordinary container (runc) or the host has them, unless /proc is masked; gVisor does not."
_FROM_THE_OWNER = "Run dltui as the job's user, or as root with the capability SYS_PTRACE."


class _Source(NamedTuple):
    gives: str
    is_there: Callable[[int], object]


def _counts_cpu_time(_: int) -> bool:
    """gVisor has the file, with zeros."""
    return any(int(ticks) for ticks in procfs.read("/proc/stat").partition(b"\n")[0].split()[1:])


_SOURCES = {
    "io": _Source("bytes read, batches seen from outside", procfs.io),
    "schedstat": _Source("the wait for a core", procfs.schedule),
    "wchan": _Source("idle time seen from outside", procfs.sleeps_in),
    "pagemap": _Source("memory", lambda pid: procfs.read(f"/proc/{pid}/pagemap")),
    "stat": _Source("other programs' CPU time", _counts_cpu_time),
}


def shows_control_groups() -> bool:
    if not procfs.read("/proc/self/cgroup"):
        return False
    groups = (each for each in mounts("self").values() if each.kind in ("cgroup", "cgroup2"))
    return any(os.path.exists(f"{each.place}/cgroup.procs") for each in groups)


def withheld_of(pid: int) -> list[str]:
    """The names of the files of /proc that say nothing of this process, and `CGROUP`."""
    names = [name for name, source in _SOURCES.items() if not source.is_there(pid)]
    process = procfs.stat(pid)
    if not (process and process.is_alive):  # Its files are gone, and nothing was kept from us.
        names = []
    if not shows_control_groups():
        names.append(CGROUP)
    return names


def how_to_get(names: Collection[str]) -> list[str]:
    """A line for each cure."""
    of_all = withheld_of(os.getpid())
    files = [name for name in names if name in _SOURCES]
    lines = []
    for cure, lacking in (
        (_FROM_THE_KERNEL, [name for name in files if name in of_all]),
        (_FROM_THE_OWNER, [name for name in files if name not in of_all]),
    ):
        if lacking:
            figures = ", ".join(_SOURCES[name].gives for name in lacking)
            lines.append(f"Not measured: {figures}. /proc withholds {', '.join(lacking)}. {cure}")
    if CGROUP in names:
        lines.append(_NO_CGROUP)
    return lines
