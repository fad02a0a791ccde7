"""The words for a job's container, which the list of jobs, the screen and the summaries share."""

from __future__ import annotations

from dltui.model import units
from dltui.session.state import Machine


def name_of(container_id: str | None) -> str:
    return f"container {container_id}" if container_id else "a container"


def limits_in_words(cores: float | None, memory: float | None, shared_memory: float | None) -> str:
    """It goes on from the container's name. What is not known is left out."""
    parts = []
    if cores:
        parts.append(units.plural(cores, "core"))
    if memory:
        parts.append(f"{units.size(memory)} of memory")
    if shared_memory:
        parts.append(f"a /dev/shm of {units.size(shared_memory)}")
    if len(parts) > 1:
        return f", with {', '.join(parts[:-1])} and {parts[-1]}"
    return "".join(f", with {part}" for part in parts)


def about_container(machine: Machine, shared_memory: float | None) -> str:
    limits = limits_in_words(None, None, shared_memory)
    if "cgroup" not in machine.withheld:
        limits = limits_in_words(machine.cores, machine.memory, shared_memory)
    return f"The job is in {name_of(machine.container_id)}{limits}. Paths are the container's."
