"""A job's own code and settings files: their commit, and a mark of what each held as the job began."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator

from dltui.engine.surroundings import git
from dltui.engine.surroundings.marks import Marker
from dltui.engine.surroundings.subject import Commission, Subject
from dltui.model.secret_finding import secret_spans
from dltui.probe.safety.frames import is_users
from dltui.protocol.surroundings import File, Mark, Project

_MOST_FILES = 600
_MOST_EDITED = 200
_MOST_NEIGHBOURS = 50
_MOST_WORDS = 200
_LARGEST_READ = 1 << 20
_CLOCKS_DIFFER_BY_S = 60
_SETTINGS_FILE = re.compile(r".*\.(ya?ml|toml|ini|cfg|gin)|.*conf.*\.json|\.env")
_SETTINGS_FOLDER = re.compile(r"conf(ig)?s?|cfgs?")
_SECRET_FILE = re.compile(r"(?i)\.env|secret|credential|token|passw|\.(key|pem)$|netrc")
_INTERPRETER = re.compile(r"python[\d.]*|torchrun|(ba|z|da)?sh|env")


def files_named(command: list[str], folder: str) -> Iterator[str]:
    """What might be paths, also after an `=`. A program is among them only if it was given by its path."""
    for word in command[:_MOST_WORDS]:
        path = word.rpartition("=")[2]
        if folder and path and not _INTERPRETER.fullmatch(os.path.basename(path)):
            yield os.path.normpath(os.path.join(folder, path))


def _is_own(path: str) -> bool:
    return is_users(path) and not path.startswith(("/proc/", "/sys/", "/dev/", "/usr/bin/", "/bin/"))


def _holds_a_secret(name: str, content: bytes) -> bool:
    """Code is not searched, as it speaks of keys and tokens all the time."""
    if _SECRET_FILE.search(name):
        return True
    is_settings = _SETTINGS_FILE.fullmatch(name) or name.endswith((".sh", ".json"))
    return bool(is_settings and secret_spans(content.decode(errors="replace")))


class ProjectFiles:
    def __init__(self, commission: Commission, subject: Subject, marker: Marker) -> None:
        self._commission = commission
        self._subject = subject
        self._marker = marker
        self._named = [
            *files_named(subject.command, subject.folder),
            *files_named(commission.command, commission.folder),
        ]
        scripts = (path for path in self._named if path.endswith(".py") and _is_own(path) and self._status(path))
        self._script_folder = next(map(os.path.dirname, scripts), commission.folder or subject.folder)
        self._repository = git.repository_of(self._script_folder, subject.reach)
        self._top = self._repository or self._script_folder or os.sep
        self._files: dict[str, File] = {}
        self._has_all_edits = False
        self._commit: str | None = ""
        if self._repository:  # git cannot find its way in another process's mounts.
            self._commit = None if subject.root else git.commit_at(self._repository, subject.started)
        self.add([*self._named, *self._neighbours()])
        if (edited := self._edited()) is not None:
            self._has_all_edits = len(edited) <= _MOST_EDITED
            for path in edited[:_MOST_EDITED]:
                self._note(path)["is_edited"] = True

    def _edited(self) -> list[str] | None:
        names = git.edited_files(self._top) if self._commit else None
        if names is None:
            return None
        return [os.path.join(self._top, name) for name in names]

    def _in_folder(self, folder: str) -> list[str]:
        with contextlib.suppress(OSError):
            return [os.path.join(folder, name) for name in sorted(os.listdir(self._subject.reach(folder)))]
        return []

    def _neighbours(self) -> list[str]:
        """The settings beside the script, which it may open by name. Without a probe, the code beside it too."""
        found: list[str] = []
        in_their_folder: list[str] = []
        for path in self._in_folder(self._script_folder):
            name = os.path.basename(path)
            if _SETTINGS_FILE.fullmatch(name) or (name.endswith(".py") and self._subject.python is None):
                found.append(path)
            elif _SETTINGS_FOLDER.fullmatch(name):
                in_their_folder += self._in_folder(path)
        return [*found, *in_their_folder][:_MOST_NEIGHBOURS]

    def _status(self, path: str) -> os.stat_result | None:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(self._subject.reach(path))
            if stat.S_ISREG(status.st_mode):
                return status
        return None

    def _has_changed_since(self, moment: float, path: str) -> bool:
        status = self._status(path)
        return status is not None and moment < status.st_mtime < time.time() + _CLOCKS_DIFFER_BY_S

    def _mark(self, path: str, name: str) -> Mark | None:
        """A large file is told by its size alone."""
        status, content = self._status(path), b"removed"
        if status and status.st_size > _LARGEST_READ:
            content = b"size %d" % status.st_size
        elif status:
            try:
                with open(self._subject.reach(path), "rb") as file:
                    content = b"text " + file.read(_LARGEST_READ)
            except OSError:
                return None
        if self._has_changed_since(self._subject.started, path):
            return None
        return self._marker.mark(name, content, _holds_a_secret(os.path.basename(path), content))

    def _note(self, path: str) -> File:
        if path not in self._files:
            name = path.removeprefix(os.path.join(self._top, ""))
            self._files[path] = {"name": name, "mark": self._mark(path, name), "is_edited": False, "has_changed": False}
        return self._files[path]

    def add(self, paths: Iterable[str]) -> None:
        own_folders = tuple(os.path.join(folder, "") for folder in self._commission.own_folders)
        for path in map(os.path.normpath, paths):
            is_wanted = _is_own(path) and not path.startswith(own_folders) and len(self._files) < _MOST_FILES
            if is_wanted and self._status(path):
                self._note(path)

    def look_for_changes(self) -> None:
        """What changes during each run is the job's output, and no edit."""
        for path, file in self._files.items():
            file["has_changed"] |= self._has_changed_since(self._commission.started, path)

    def add_later_changes(self) -> None:
        """These files were absent, or as committed, when the job began."""
        for path in [*self._named, *(self._edited() or ())[:_MOST_EDITED]]:
            if self._has_changed_since(self._commission.started, path):
                self.add([path])

    def logged(self) -> Project:
        files = sorted(self._files.values(), key=lambda file: file["name"])
        return {"commit": self._commit, "has_all_edits": self._has_all_edits, "files": files}
