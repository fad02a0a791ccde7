"""Whether a process runs in a container, and what it has there. No runtime is asked, and none is known by name.

A container has a root file system or pids of its own. A private /tmp alone, as systemd and Slurm give, makes none.
The mount table and the pids show this also for another user's process, and reading them touches no storage.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from dltui.engine.system import procfs
from dltui.model.mounts import Mount, mounts_in
from dltui.model.rooted import within

_SHARED_MEMORY = "/dev/shm"
_ID = re.compile(rb"[\da-f]{64}")
_ID_SHOWN = 12  # As `docker ps` and `crictl ps` shorten it.
_SIZE = re.compile(r"\bsize=(\d+)k")


class Container(NamedTuple):
    id: str | None
    """Where its control group is named after it."""


class SharedMemory(NamedTuple):
    """In bytes. Of another user's container, only the size shows."""

    used: int | None = None
    size: int | None = None


def mounts(process: int | str) -> dict[str, Mount]:
    """The uppermost at each place."""
    mountinfo = os.fsdecode(procfs.read_whole(f"/proc/{process}/mountinfo"))
    return {mount.place: mount for mount in mounts_in(mountinfo)}


def pids_of(pid: int) -> list[int]:
    """Its pid here, and then in each pid namespace further in."""
    line = procfs.read_whole(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0]
    return [int(each) for each in line.split()]


def has_own_pids(pid: int) -> bool:
    return len(pids_of(pid)) > 1


def _has_own_root(pid: int) -> bool:
    theirs = mounts(pid)
    return bool(theirs) and theirs.get("/") != mounts("self").get("/")


def container_of(pid: int) -> Container | None:
    """None also for a process in the container in which dltui runs."""
    if not (has_own_pids(pid) or _has_own_root(pid)):
        return None
    ids = _ID.findall(procfs.read_whole(f"/proc/{pid}/cgroup"))
    is_our_group = ids and ids[-1] in procfs.read_whole("/proc/self/cgroup")
    return Container(ids[-1][:_ID_SHOWN].decode() if ids and not is_our_group else None)


def working_folder(pid: int) -> str:
    """Its working folder, as the process itself names it. After a chroot, /proc gives the path from our root."""
    folder, root = procfs.link(f"/proc/{pid}/cwd"), procfs.link(f"/proc/{pid}/root").rstrip("/")
    if root and f"{folder}/".startswith(f"{root}/"):
        return folder.removeprefix(root) or "/"
    return folder


def _usage_of(folder: str) -> SharedMemory:
    with contextlib.suppress(OSError):
        disk = os.statvfs(folder)
        if disk.f_blocks:
            return SharedMemory((disk.f_blocks - disk.f_bfree) * disk.f_frsize, disk.f_blocks * disk.f_frsize)
    return SharedMemory()


def shared_memory_of(pid: int | None) -> SharedMemory:
    """The /dev/shm that this process has, or dltui's own. That of the host never stands in for a container's."""
    if pid is None:
        return _usage_of(_SHARED_MEMORY)
    if procfs.link(f"/proc/{pid}/root"):
        return _usage_of(within(f"/proc/{pid}/root", _SHARED_MEMORY))
    theirs = mounts(pid).get(_SHARED_MEMORY)
    if theirs is None:
        return SharedMemory()
    if theirs == mounts("self").get(_SHARED_MEMORY):
        return _usage_of(_SHARED_MEMORY)
    size = _SIZE.search(theirs.options)
    return SharedMemory(size=int(size[1]) * 1024 if size else None)
