"""The machine as the workload has it: its usable cores and memory, and how much of them is in use."""

from __future__ import annotations

import contextlib
import os
import platform
import socket
from dataclasses import replace
from typing import NamedTuple

import psutil

from dltui.engine.system import procfs
from dltui.engine.system.containers import container_of, shared_memory_of
from dltui.engine.system.processes import ProcessTable
from dltui.engine.system.training_jobs import find_jobs
from dltui.engine.system.withheld import withheld_of
from dltui.model.allocation import Allocation
from dltui.model.cgroup import Cgroup
from dltui.session.state import Machine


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


def standing_for(head: int) -> int:
    """The process that has a job's limits: its head, unless that is a launcher whose ranks are in containers."""
    if container_of(head):
        return head
    table = ProcessTable()
    table.refresh()
    family = [each.pid for each in table.tree(head)]
    if not any(map(container_of, family)):
        return head
    ranks = (rank.process.pid for job in find_jobs(family) if job.process.pid == head for rank in job.ranks)
    return next(filter(container_of, ranks), head)


class MachineReader:
    def __init__(self, pid: int | None = None) -> None:
        """With `pid`, as that process has it: an SSH session is seldom in the job's control group or container."""
        self.cgroup = Cgroup(pid=pid)
        self._pid = pid
        container = container_of(pid) if pid else None
        self.allocation = Allocation.of(procfs.environment(pid) if pid else os.environ)
        self.workload_memory = 0
        """What the workload takes, as its sampler last saw it."""
        if self.allocation and pid:  # Attaching takes in all of a node's tasks.
            self.allocation = replace(self.allocation, tasks=1)
        host_cores = os.cpu_count() or 1
        try:
            self._cpus = os.sched_getaffinity(pid or 0)
        except OSError:  # The process has ended.
            self._cpus = set(range(host_cores))
        quota, total = self.cgroup.quota, psutil.virtual_memory().total
        memory = min(total, self.cgroup.memory_limit or total)
        allocated = self.allocation.cores_of_a_task if self.allocation else None
        self._allocated_memory = self.allocation.memory_below(memory) if self.allocation else None
        self.machine = Machine(
            host=socket.gethostname(),
            cpu_model=_cpu_model(),
            cores=min(len(self._cpus), quota or host_cores, allocated or host_cores),
            host_cores=host_cores,
            affinity=len(self._cpus),
            quota=quota,
            in_container=container is not None,
            container_id=container.id if container else None,
            withheld=withheld_of(pid or os.getpid()),
            memory=self._allocated_memory or memory,
            allocated=allocated,
        )

    def available(self) -> int:
        in_group, on_host = self.cgroup.memory_available(), psutil.virtual_memory().available
        left = on_host if in_group is None else min(in_group, on_host)
        if self.allocation and self._allocated_memory:
            # No control group counts what the job takes, so the node's other tasks are taken to need as much.
            left = min(left, max(0, self._allocated_memory - self.workload_memory * self.allocation.tasks))
        return left

    def times(self) -> MachineTimes:
        cpus = [times for cpu, times in enumerate(psutil.cpu_times(percpu=True)) if cpu in self._cpus]
        return MachineTimes(
            busy_s=sum(cpu.user + cpu.nice + cpu.system + cpu.irq + cpu.softirq + cpu.steal for cpu in cpus),
            stolen_s=sum(cpu.steal for cpu in cpus),
            throttled_s=self.cgroup.throttled_s(),
        )

    def follow_into_container(self, pid: int) -> None:
        """A watched command may enter one, and a rank that is started again gets a new one."""
        if container_of(pid):
            self._pid = pid

    def shared_memory(self) -> tuple[int, int] | None:
        """The bytes that are in use, and the size."""
        used, size = shared_memory_of(self._pid)
        if used is None or size is None:
            return None
        return used, size
