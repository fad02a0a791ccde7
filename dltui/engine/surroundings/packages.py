"""Which packages a job's imported and mapped files belong to, by the metadata that lies beside them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from dltui.engine.system import procfs
from dltui.model import rooted
from dltui.protocol.surroundings import Import, Package

_MOST_PACKAGES = 500
_METADATA = re.compile(r"([^-]+)-([^-]+)(?:-py.*)?\.(?:dist|egg)-info")
_MAPPED = re.compile(r"(.*/(?:site|dist)-packages)/(.*\.so[.\d]*)( \(deleted\))?")


class _Distribution(NamedTuple):
    name: str
    version: str
    metadata: str
    """Its folder."""
    files: bytes | None
    """The text of its RECORD, after a line break."""


def _usual_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _distributions_in(folder: str) -> list[_Distribution]:
    found = []
    with contextlib.suppress(OSError):
        for match in filter(None, map(_METADATA.fullmatch, sorted(os.listdir(folder)))):
            metadata = os.path.join(folder, match[0])
            record = procfs.read_whole(f"{metadata}/RECORD")
            found.append(_Distribution(_usual_name(match[1]), match[2], metadata, b"\n" + record if record else None))
    return found


def _search_folder(imported: Import) -> str:
    """The entry of the path through which the module was found."""
    levels = imported["module"].count(".") + 1
    if os.path.basename(imported["file"]).startswith("__init__."):
        levels += 1
    return imported["file"].rsplit(os.sep, levels)[0]


class Packages:
    def __init__(self, root: str, started: float) -> None:
        self._root = root
        self._started = started
        self._found: dict[str, Package] = {}
        self._distributions: dict[str, list[_Distribution]] = {}
        self._owners: dict[str, _Distribution | None] = {}

    def _owner(self, folder: str, file: str) -> _Distribution | None:
        if file not in self._owners:
            if folder not in self._distributions:
                self._distributions[folder] = _distributions_in(rooted.within(self._root, folder))
            line = b"\n%b," % os.fsencode(file.removeprefix(folder + os.sep))
            owners = (each for each in self._distributions[folder] if each.files and line in each.files)
            self._owners[file] = next(owners, None)
        return self._owners[file]

    def _namesake(self, folder: str, module: str) -> _Distribution | None:
        """Debian's packages, for example, list no files."""
        name = _usual_name(module)
        return next((each for each in self._distributions.get(folder, ()) if each.name == name), None)

    def _version_of(self, distribution: _Distribution) -> str | None:
        """What was installed after the job had started may not be what runs."""
        with contextlib.suppress(OSError):
            if os.stat(distribution.metadata).st_mtime <= self._started:
                return distribution.version
        return None

    def _add(self, name: str, version: str | None, is_early: bool) -> None:
        if name not in self._found and len(self._found) < _MOST_PACKAGES:
            self._found[name] = {"name": name, "version": version and version[:80], "is_early": False}
        if is_early and name in self._found:
            self._found[name]["is_early"] = True

    def take_import(self, imported: Import, is_early: bool) -> bool:
        """Returns whether the file was installed with a package, and so is not the user's to edit."""
        folder, module = _search_folder(imported), imported["module"]
        owner = self._owner(folder, imported["file"])
        if distribution := owner or self._namesake(folder, module):
            version = self._version_of(distribution) if owner else imported["version"] or self._version_of(distribution)
            self._add(distribution.name, version or imported["version"], is_early)
        elif imported["version"] and module not in ("__main__", "__mp_main__"):
            self._add(_usual_name(module), imported["version"], is_early)
        return owner is not None

    def take_mapped(self, files: Iterable[str]) -> None:
        """Compiled code shows in a process's maps, also where it has no probe."""
        for folder, within, was_replaced in (match.groups() for match in map(_MAPPED.fullmatch, files) if match):
            if owner := self._owner(folder, os.path.join(folder, within)):
                self._add(owner.name, None if was_replaced else self._version_of(owner), is_early=False)

    def logged(self) -> list[Package]:
        """The lists of files take megabytes, and new imports are rare, so those are let go of here."""
        self._distributions.clear()
        return [self._found[name] for name in sorted(self._found)]
