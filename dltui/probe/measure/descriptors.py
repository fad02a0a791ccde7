"""A process's descriptors and mounts, from /proc. None of this touches the storage behind them."""

from __future__ import annotations

import os
import stat
from itertools import count, islice
from time import monotonic
from typing import NamedTuple

from dltui.model.mounts import disk_types_in, file_systems_in, may_hold_data, mount_of
from dltui.probe.safety.faults import ignoring
from dltui.protocol.events import ReadPlace

_FIRST_OWN, _MOST = 3, 512
_NEXT = 3
_MOUNTS_LAST_S = 30


def _target(descriptor: int) -> str:
    with ignoring(OSError):
        return os.readlink(f"/proc/self/fd/{descriptor}")
    return ""


def _is_data(descriptor: int, target: str) -> bool:
    if target.startswith(os.sep) and may_hold_data(target):
        with ignoring(OSError):  # The link's own permissions tell how the file was opened.
            return bool(os.lstat(f"/proc/self/fd/{descriptor}").st_mode & stat.S_IRUSR)
    return False


def data_file_at(descriptor: int) -> str | None:
    target = _target(descriptor)
    return target if _is_data(descriptor, target) else None


class Descriptors(NamedTuple):
    sockets: list[int]
    files: list[str]
    """Those that are open for reading, and may hold data."""
    next: list[int]
    """The numbers that whatever is opened next will get."""

    @classmethod
    def now(cls) -> Descriptors:
        numbers: list[int] = []
        with ignoring(OSError):
            numbers = sorted(map(int, os.listdir("/proc/self/fd")))
        targets = {each: _target(each) for each in numbers[:_MOST] if each >= _FIRST_OWN}
        taken = {each for each in numbers if targets.get(each) != ""}  # One of them was the listing's own.
        return cls(
            [each for each, target in targets.items() if target.startswith("socket:")],
            [target for each, target in targets.items() if _is_data(each, target)],
            list(islice((each for each in count(_FIRST_OWN) if each not in taken), _NEXT)),
        )


def _text_of(path: str) -> str:
    with ignoring(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""


class Mounts:
    """They are read again now and then, as some are mounted only on first use."""

    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        self._disk_types: set[str] = set()
        self._good_until = 0.0

    def place_of(self, path: str) -> ReadPlace:
        if monotonic() > self._good_until:
            self._good_until = monotonic() + _MOUNTS_LAST_S
            self._types = file_systems_in(_text_of("/proc/self/mountinfo"))
            self._disk_types = disk_types_in(_text_of("/proc/filesystems"))
        mount = mount_of(path, self._types)
        file_system = self._types.get(mount, "")
        return {"name": mount, "file_system": file_system, "is_disk": file_system in self._disk_types}
