"""The machine as the workload has it: its usable cores and memory, and how much of them is in use."""

from __future__ import annotations

import contextlib
import os
import platform
import socket
from typing import NamedTuple

import psutil

from dltui.model.cgroup import Cgroup
from dltui.session.state import Machine

_SHARED_MEMORY = "/dev/shm"


def _cpu_model() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


class MachineTimes(NamedTuple):
    """Seconds so far on the usable cores."""

    busy_s: float
    """Spent by any process."""
    stolen_s: float
    """Taken by a hypervisor."""
    throttled_s: float
    """Withheld by a quota, summed over the CPUs."""


class MachineReader:
    def __init__(self, pid: int | None = None) -> None:
        """With `pid`, as that process has it: an SSH session is seldom in the job's control group or container."""
        self.cgroup = Cgroup(pid=pid)
        theirs = f"/proc/{pid}/root{_SHARED_MEMORY}"
        self._shared_memory = theirs if pid and os.access(theirs, os.F_OK) else _SHARED_MEMORY
        host_cores = os.cpu_count() or 1
        try:
            self._cpus = os.sched_getaffinity(pid or 0)
        except OSError:  # The process has ended.
            self._cpus = set(range(host_cores))
        quota, total = self.cgroup.quota, psutil.virtual_memory().total
        self.machine = Machine(
            host=socket.gethostname(),
            cpu_model=_cpu_model(),
            cores=min(len(self._cpus), quota or host_cores),
            host_cores=host_cores,
            affinity=len(self._cpus),
            quota=quota,
            memory=min(total, self.cgroup.memory_limit or total),
        )

    def available(self) -> int:
        in_group, on_host = self.cgroup.memory_available(), psutil.virtual_memory().available
        if in_group is None:
            return on_host
        return min(in_group, on_host)

    def times(self) -> MachineTimes:
        cpus = [times for cpu, times in enumerate(psutil.cpu_times(percpu=True)) if cpu in self._cpus]
        return MachineTimes(
            busy_s=sum(cpu.user + cpu.nice + cpu.system + cpu.irq + cpu.softirq + cpu.steal for cpu in cpus),
            stolen_s=sum(cpu.steal for cpu in cpus),
            throttled_s=self.cgroup.throttled_s(),
        )

    def shared_memory(self) -> tuple[int, int] | None:
        """The bytes that are in use, and the size."""
        try:
            disk = os.statvfs(self._shared_memory)
        except OSError:
            return None
        return (disk.f_blocks - disk.f_bfree) * disk.f_frsize, disk.f_blocks * disk.f_frsize
