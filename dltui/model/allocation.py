"""What Slurm has given a job on this node, by its own variables.

Many clusters enforce that through affinity and control groups. On the others it still binds, as the rest of the node
belongs to other jobs.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

_MIB = 1 << 20
_TASKS_ON_NODES = re.compile(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?")
_NUMBER = re.compile(r"[0-9]{1,12}")


def _number(environment: Mapping[str, str], name: str) -> int:
    """It is 0 for a variable that is not set, or is no number."""
    value = environment.get(name, "")
    return int(value) if _NUMBER.fullmatch(value) else 0


def _tasks_on_this_node(environment: Mapping[str, str]) -> int:
    """Slurm lists them like `2(x3),1`. A batch script has no such list, and is alone."""
    node = _number(environment, "SLURM_NODEID")
    for tasks, nodes in _TASKS_ON_NODES.findall(environment.get("SLURM_STEP_TASKS_PER_NODE", "")):
        node -= int(nodes or 1)
        if node < 0:
            return max(1, int(tasks))
    return 1


def _memory(environment: Mapping[str, str], cores: int) -> int | None:
    """`--mem=0` asks for all of the node's."""
    if "SLURM_MEM_PER_NODE" in environment:
        mib = _number(environment, "SLURM_MEM_PER_NODE")
    elif "SLURM_MEM_PER_GPU" in environment:
        mib = _number(environment, "SLURM_MEM_PER_GPU") * _number(environment, "SLURM_GPUS_ON_NODE")
    else:
        mib = _number(environment, "SLURM_MEM_PER_CPU") * cores
    return mib * _MIB or None


@dataclass(frozen=True)
class Allocation:
    job: int
    cores: int
    memory: int | None
    tasks: int
    """How many of the step's tasks share these cores and this memory."""

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Allocation | None:
        """None outside Slurm, and in the shell that `salloc` leaves on a login node."""
        job, cores = _number(environment, "SLURM_JOB_ID"), _number(environment, "SLURM_CPUS_ON_NODE")
        if not (job and cores):
            return None
        return cls(job, cores, _memory(environment, cores), _tasks_on_this_node(environment))

    @property
    def cores_of_a_task(self) -> int:
        return max(1, self.cores // self.tasks)

    def memory_below(self, enforced: float) -> int | None:
        """Its memory, if that is less than the machine and its control groups allow anyway."""
        return self.memory if self.memory and self.memory < enforced else None
