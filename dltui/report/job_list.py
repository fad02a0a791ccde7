"""The list of training jobs, as `dltui ps` and the first screen show it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from dltui.analysis.from_outside import State
from dltui.analysis.starvation import WORDS
from dltui.model import units
from dltui.report.containers import limits_in_words, name_of

_MIB = 1 << 20
CONTAINER_MARK = "□"
HEADERS = (
    "pid",
    "user",
    "command",
    "age",
    "ranks",
    "workers",
    "batches/s",
    "state",
    "cores",
    "memory",
    "disk/s",
    "GPU",
)


@dataclass(frozen=True)
class JobRow:
    """Amounts are summed over the ranks. What could not be read is None."""

    pid: int
    start: str | None
    command: str
    user: str
    age_s: float
    ranks: int | None = None
    world_size: int | None = None
    """The ranks on all machines."""
    workers: int | None = None
    batches_per_s: float | None = None
    state: State = "unclear"
    cpu_cores: float | None = None
    memory_mb: float | None = None
    disk_mb_per_s: float | None = None
    gpu_busy: float | None = None
    session: str | None = None
    """The folder of the running dltui session that has it."""
    in_container: bool = False
    container_id: str | None = None
    cores_allowed: float | None = None
    """This and the following are given for a job in a container. Its affinity and its quota leave so many."""
    memory_limit_mb: float | None = None
    shm_used_mb: float | None = None
    shm_size_mb: float | None = None


def short_command(command: str) -> str:
    """The command without the folders of its program and its script, which would crowd out the arguments."""
    words = command.split(" ")
    for at, word in enumerate(words):
        if at == 0 or word.endswith(".py") or "/bin/" in word:
            words[at] = word.rpartition("/")[2]
    return " ".join(words)


def _ranks(row: JobRow) -> str:
    if row.ranks and (row.world_size or 0) > row.ranks:
        return f"{row.ranks} of {row.world_size}"
    return units.number(row.ranks)


def _bytes(mebibytes: float | None) -> float | None:
    return mebibytes and mebibytes * _MIB


def where_it_runs(row: JobRow) -> str:
    """For a job in a container, the words that follow "is in"."""
    limits = limits_in_words(row.cores_allowed, _bytes(row.memory_limit_mb), _bytes(row.shm_size_mb))
    full = f", {units.percent(row.shm_used_mb / row.shm_size_mb)} full" if row.shm_used_mb and row.shm_size_mb else ""
    return f"{name_of(row.container_id)}{limits}{full}"


def container_notes(rows: Iterable[JobRow]) -> list[str]:
    return [f"{CONTAINER_MARK} {row.pid} is in {where_it_runs(row)}." for row in rows if row.in_container]


def cells(row: JobRow) -> list[str]:
    command = short_command(row.command)
    if row.in_container:
        command = f"{CONTAINER_MARK} {command}"
    if row.session:
        command = f"● {command}"
    return [
        str(row.pid),
        row.user,
        command,
        units.seconds(max(1, round(row.age_s))).replace(".0 s", " s"),
        _ranks(row),
        units.number(row.workers),
        units.number(row.batches_per_s),
        "no batches" if row.batches_per_s == 0 else WORDS[row.state],
        units.ABSENT if row.cpu_cores is None else f"{row.cpu_cores:.1f}",
        units.size(_bytes(row.memory_mb)),
        units.size(_bytes(row.disk_mb_per_s)),
        units.percent(row.gpu_busy),
    ]
