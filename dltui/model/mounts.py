"""Which files may hold data, and the mounts on which they lie. This reads only /proc, and touches no storage."""

from __future__ import annotations

import re

_NO_DATA = re.compile(
    r"^/(proc|sys|etc|run|dev(?!/shm/)|usr/(lib|share|bin)|lib|bin|var/(lib/sss|cache))\w*/"
    r"|^/dev/shm/(torch_|sem\.|nccl-|psm_|__KMP|pym-|cuda\.)"
    r"|/(site|dist)-packages/|/lib/python3\.\d+/|/__pycache__/"
    r"|\.(py|pyc|so[.\d]*|lock|log)$|/python[\d.]*$| \(deleted\)$"
)


def may_hold_data(path: str) -> bool:
    return not _NO_DATA.search(path)


def file_systems_in(mountinfo: str) -> dict[str, str]:
    """The type of each, by where it is mounted. What is mounted there is left out, as it may name a user."""
    types = {}
    for line in mountinfo.splitlines():
        mount, _, about = line.partition(" - ")
        if about:
            types[mount.split()[4].replace("\\040", " ")] = about.split()[0]
    return types


def disk_types_in(filesystems: str) -> set[str]:
    """Those types in /proc/filesystems whose reads of a device the kernel counts for the process that asked."""
    return {line.strip() for line in filesystems.splitlines() if not line.startswith("nodev")} - {"fuseblk"}


def mount_of(path: str, mounts: dict[str, str]) -> str:
    while path and path not in mounts:
        path = path.rpartition("/")[0]
    return path or "/"
