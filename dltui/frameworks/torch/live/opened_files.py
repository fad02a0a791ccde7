"""The files that the loading opens, and whether they have changed since."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

from dltui.probe.safety.faults import ignoring

_NOT_STORED = ("/proc/", "/sys/", "/dev/")


class OpenedFiles:
    """For a copy alone, as the hook cannot be taken out. It sees what Python code opens for reading."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_by_path = event == "open" and not isinstance(arguments[0], int)
        if is_by_path and arguments[2] & os.O_ACCMODE == os.O_RDONLY:
            self._paths.add(os.path.abspath(os.fsdecode(arguments[0])))

    def take(self) -> set[str]:
        """Those since the last call."""
        paths, self._paths = self._paths, set()
        return paths


def _version(path: str) -> tuple[int, int, int] | None:
    with ignoring(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None


class FileVersions:
    def __init__(self, paths: Iterable[str]) -> None:
        self._versions: dict[str, tuple[int, int, int] | None] = {}
        self.add(paths)

    def add(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._versions and not path.startswith(_NOT_STORED):
                self._versions[path] = _version(path)

    def changed(self) -> list[str]:
        return [path for path, version in self._versions.items() if _version(path) != version]
