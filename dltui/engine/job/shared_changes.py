"""The files by which a change reaches a job's other machines. Threads handle them, as the storage may hang."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path

from dltui.model.ownership import is_ours
from dltui.model.waiting import in_thread
from dltui.protocol.commands import ChangeFile
from dltui.session.log import open_private
from dltui.session.store import event_logs


class SharedChanges:
    def __init__(self, folder: Path) -> None:
        self.taken: set[Path] = set()
        self._folder = folder
        self._looking = in_thread(self._pass_over_old_ones)

    def announce(self, change: ChangeFile) -> None:
        path = self._folder / f"change-{time.time_ns()}-{os.getpid()}.json"
        self.taken.add(path)

        def write() -> None:
            with contextlib.suppress(OSError), open(path, "w", opener=open_private) as file:
                json.dump(change, file)

        in_thread(write)

    def waiting(self) -> dict[Path, ChangeFile]:
        """What the last look found, oldest first. It starts the next look."""
        if not self._looking.done():
            return {}
        last, self._looking = self._looking, in_thread(self._look)
        return {path: change for path, change in last.result().items() if path not in self.taken}

    def _files(self) -> set[Path]:
        with contextlib.suppress(OSError):
            return set(self._folder.glob("change-*.json"))
        return set()

    def _pass_over_old_ones(self) -> dict[Path, ChangeFile]:
        self.taken.update(self._files())
        return {}

    def _look(self) -> dict[Path, ChangeFile]:
        found: dict[Path, ChangeFile] = {}
        if len(event_logs(self._folder)) > 1:
            for path in sorted(self._files() - self.taken):
                with contextlib.suppress(OSError, ValueError):  # half written: it is read again at the next look
                    if is_ours(path.lstat().st_uid):
                        found[path] = json.loads(path.read_bytes())
        return found
