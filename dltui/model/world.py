"""How many ranks a job has on all of its machines, as its launcher tells each of them."""

from __future__ import annotations

from collections.abc import Mapping

from dltui.protocol.wire import RANK_VARIABLES

_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def given_world_size(environment: Mapping[str, str]) -> int:
    """It is 1 for a process that was given no rank."""
    if not any(name in environment for name in RANK_VARIABLES):
        return 1
    names = list(_SIZE_VARIABLES)
    # A batch script is task 0, and has the number of tasks that were reserved. Only a step starts them.
    if "SLURM_STEP_ID" in environment or environment.get("SLURM_PROCID", "0") != "0":
        names.append("SLURM_NTASKS")
    sizes = (int(value) for name in names if (value := environment.get(name, "")).isdecimal())
    return max(1, next(sizes, 1))
