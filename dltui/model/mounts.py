"""Mounts as /proc lists them, and which files may hold data. This works on text alone, and touches no storage."""

from __future__ import annotations

import re
from typing import NamedTuple

_NO_DATA = re.compile(
    r"^/(proc|sys|etc|run|dev(?!/shm/)|usr/(lib|share|bin)|lib|bin|var/(lib/sss|cache))\w*/"
    r"|^/dev/shm/(torch_|sem\.|nccl-|psm_|__KMP|pym-|cuda\.)"
    r"|/(site|dist)-packages/|/lib/python3\.\d+/|/__pycache__/"
    r"|\.(py|pyc|so[.\d]*|lock|log)$|/python[\d.]*$| \(deleted\)$"
)


def may_hold_data(path: str) -> bool:
    return not _NO_DATA.search(path)


class Mount(NamedTuple):
    """Its source is left out, as that may name a user."""

    place: str
    device: str
    folder: str
    """The part of that device which is mounted."""
    kind: str
    options: str


def mounts_in(mountinfo: str) -> list[Mount]:
    """Of several at one place, the uppermost is last."""
    mounts = []
    for line in mountinfo.splitlines():
        mount, _, about = (part.split() for part in line.partition(" - "))
        if about:
            mounts.append(Mount(mount[4].replace("\\040", " "), mount[2], mount[3], about[0], about[-1]))
    return mounts


def file_systems_in(mountinfo: str) -> dict[str, str]:
    """The type of each, by where it is mounted."""
    return {mount.place: mount.kind for mount in mounts_in(mountinfo)}


def disk_types_in(filesystems: str) -> set[str]:
    """Those types in /proc/filesystems whose reads of a device the kernel counts for the process that asked."""
    return {line.strip() for line in filesystems.splitlines() if not line.startswith("nodev")} - {"fuseblk"}


def mount_of(path: str, mounts: dict[str, str]) -> str:
    while path and path not in mounts:
        path = path.rpartition("/")[0]
    return path or "/"
