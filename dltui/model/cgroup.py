"""The limits that control groups, v1 or v2, put on this process. A parent group's limit binds too."""

from __future__ import annotations

import os
from pathlib import Path

from dltui.model.allocation import Allocation
from dltui.model.mounts import mounts_in


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except (OSError, ValueError):
        return ""


def _number(file: Path) -> int | None:
    text = _read(file).strip()
    return int(text) if text.isdigit() else None


def _statistic(file: Path, name: str) -> int | None:
    for line in _read(file).splitlines():
        if line.startswith(f"{name} "):
            return int(line.split()[1])
    return None


class Cgroup:
    def __init__(self, root: Path = Path("/"), pid: int | None = None) -> None:
        """`root` holds `proc` and the mounts. With `pid`, the limits are that process's."""
        self._root, self._process = root, pid or "self"
        self.quota: float | None
        self.memory_limit: int | None
        self._cpu_folder: Path | None
        quotas = [(quota, folder) for folder in self._folders("cpu") if (quota := self._quota(folder))]
        self.quota, self._cpu_folder = min(quotas, default=(None, None))
        """Cores' worth of CPU time."""
        self._memory_limits = [(limit, folder) for folder in self._folders("memory") if (limit := self._limit(folder))]
        self.memory_limit = min((limit for limit, _ in self._memory_limits), default=None)

    def _folders(self, controller: str) -> list[Path]:
        """This process's group and those above it."""
        lines = (line.split(":", 2) for line in _read(self._root / f"proc/{self._process}/cgroup").splitlines())
        groups = {name: path for _, names, path in lines for name in names.split(",")}
        is_v1 = controller in groups
        if is_v1:
            file_system, group = "cgroup", Path(groups[controller])
        else:
            file_system, group = "cgroup2", Path(groups.get("", "/"))
        for mount in mounts_in(_read(self._root / "proc/self/mountinfo")):
            if mount.kind != file_system or (is_v1 and controller not in mount.options.split(",")):
                continue
            mounted_group, top = mount.folder, self._root / mount.place.lstrip("/")
            if not group.is_relative_to(mounted_group):  # In a container the mount often is the group itself.
                return [top]
            below = group.relative_to(mounted_group)
            return [top / each for each in (below, *below.parents)]
        return []

    @staticmethod
    def _quota(folder: Path) -> float | None:
        allowed, _, period = _read(folder / "cpu.max").strip().partition(" ")
        if allowed.isdigit() and period.isdigit():
            return int(allowed) / int(period)
        allowed_us, period_us = _number(folder / "cpu.cfs_quota_us"), _number(folder / "cpu.cfs_period_us")
        if allowed_us and period_us:
            return allowed_us / period_us
        return None

    @staticmethod
    def _limit(folder: Path) -> int | None:
        """Above `memory.high` nothing is killed, but everything is slowed to a crawl."""
        limits = (_number(folder / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes"))
        return min((limit for limit in limits if limit and limit < 2**60), default=None)

    def throttled_s(self) -> float:
        """Summed over the CPUs, so that it can grow faster than time passes."""
        if self._cpu_folder is None:
            return 0.0
        stat = self._cpu_folder / "cpu.stat"
        return (_statistic(stat, "throttled_usec") or 0) / 1e6 or (_statistic(stat, "throttled_time") or 0) / 1e9

    def memory_available(self) -> int | None:
        """What can still be allocated. Other groups may have used up a parent's larger limit."""
        return min((max(0, limit - self._used(folder)) for limit, folder in self._memory_limits), default=None)

    @staticmethod
    def _used(folder: Path) -> int:
        """The page cache counts as free."""
        used = _number(folder / "memory.current") or _number(folder / "memory.usage_in_bytes") or 0
        stat = folder / "memory.stat"
        names = ("inactive_file", "active_file")
        return used - sum(_statistic(stat, f"total_{name}") or _statistic(stat, name) or 0 for name in names)


def memory_available() -> int | None:
    """The least of the host's, the group's and Slurm's allocation, for a process that may lack psutil."""
    on_host = _statistic(Path("/proc/meminfo"), "MemAvailable:")
    allocation = Allocation.of(os.environ)
    limits = (on_host and on_host * 1024, Cgroup().memory_available(), allocation.memory if allocation else None)
    return min((each for each in limits if each is not None), default=None)
