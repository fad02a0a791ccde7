"""The folders from which a job reads, from single files that it was seen to open."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from dltui.engine.surroundings.subject import Commission, Subject
from dltui.engine.system import procfs
from dltui.model.mounts import file_systems_in, may_hold_data
from dltui.protocol.surroundings import Place

_MOST_PLACES = 40
_MOST_SIBLINGS = 8
_LONGEST_PATH = 500
_HELD_COUNTS_AS = 5  # A file that stays open was not caught by chance.


def _folder_of_address(address: str) -> str | None:
    """It has neither the user and password nor the query, which may be signed."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(address)
        if parts.hostname and "@" not in parts.path + parts.query + parts.fragment:  # A password may hold a slash.
            return f"{parts.scheme}://{parts.hostname}{parts.path.partition(';')[0].rpartition('/')[0]}"
    return None


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(os.path.join(folder, ""))


def _outer_folders(path: str) -> list[str]:
    """Innermost first. An address's last is its host."""
    host, within = "", path
    if match := re.fullmatch(r"(\w[^/]*://[^/]*)(.*)", path):
        host, within = match.groups()
    return [(host + str(each)).rstrip("/") or "/" for each in PurePosixPath(within).parents]


class Places:
    def __init__(self, commission: Commission, subject: Subject) -> None:
        self._commission = commission
        self._subject = subject
        self._file_systems = file_systems_in(os.fsdecode(procfs.read_whole(f"/proc/{subject.pid}/mountinfo")))
        self._places: dict[str, Place] = {}
        self._held: set[str] = set()

    def take_held(self, files: set[str], t: float) -> None:
        """Those that are open or mapped at this moment."""
        for path in files:
            self._take_file(path, t, _HELD_COUNTS_AS if path in self._held else 1)
        self._held = files

    def take_opened(self, files: Iterable[str], t: float) -> None:
        for path in files:
            self._take_file(path, t)

    def take_named(self, names: Iterable[str], t: float) -> None:
        for name in names:
            if "://" in name:
                if folder := _folder_of_address(name):
                    self._count(folder, "", t, 1, is_new=False)
            elif os.path.isfile(self._subject.reach(path := os.path.join(self._subject.folder, name))):
                # /proc shows files under their real paths, and one place must not have two names.
                self.take_opened([os.path.normpath(path) if self._subject.root else os.path.realpath(path)], t)

    def _take_file(self, path: str, t: float, sightings: int = 1) -> None:
        if not may_hold_data(path) or any(_is_within(path, folder) for folder in self._commission.own_folders):
            return
        is_new = True  # It may be gone already.
        with contextlib.suppress(OSError):
            status = os.stat(self._subject.reach(path))
            if not stat.S_ISREG(status.st_mode):
                return
            is_new = status.st_ctime > self._commission.started
        folder = os.path.dirname(path)
        mounts = (each for each in (folder, *_outer_folders(folder)) if each in self._file_systems)
        self._count(folder, self._file_systems.get(next(mounts, ""), ""), t, sightings, is_new)

    def _count(self, folder: str, file_system: str, t: float, sightings: int, is_new: bool) -> None:
        if len(folder) > _LONGEST_PATH:
            return
        outer = (each for each in _outer_folders(folder) if each in self._places)
        folder = next((each for each in outer if self._places[each]["has_subfolders"]), folder)
        if place := self._places.get(folder):
            place["sightings"] += sightings
            place["is_new"] &= is_new
            return
        self._places[folder] = {
            "path": folder,
            "file_system": file_system,
            "sightings": sightings,
            "since": round(t, 1),
            "is_new": is_new,
            "has_subfolders": False,
        }
        self._join_siblings(folder)
        if len(self._places) > _MOST_PLACES:
            del self._places[min(self._places.values(), key=lambda place: place["sightings"])["path"]]

    def _join_siblings(self, newest: str) -> None:
        """A folder with many branches, such as one for each class, stands for all of them."""
        for folder in _outer_folders(newest):
            within = [place for path, place in self._places.items() if _is_within(path, folder)]
            branches = {place["path"].removeprefix(folder).lstrip("/").partition("/")[0] for place in within}
            if len(branches) > _MOST_SIBLINGS and folder != "/":
                for place in within:
                    del self._places[place["path"]]
                self._places[folder] = {
                    "path": folder,
                    "file_system": Counter(place["file_system"] for place in within).most_common(1)[0][0],
                    "sightings": sum(place["sightings"] for place in within),
                    "since": min(place["since"] for place in within),
                    "is_new": all(place["is_new"] for place in within),
                    "has_subfolders": True,
                }
                return

    def logged(self) -> list[Place]:
        return [self._places[path] for path in sorted(self._places)]
