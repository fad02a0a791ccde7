"""Reading a job's source files, whose storage may hang.

Each file is read by a process of its own. A thread that hangs in the kernel would keep the engine from ending, and its
sockets from closing.
"""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from dltui.model import rooted
from dltui.protocol.records import SourceView

_PATIENCE_S = 1.5
_MOST_KEPT, _MOST_AT_ONCE = 64, 16
# The text, and then its time of change. A script may also come through a pipe, which must not be read.
_READ = 'test -f "$1" && head -c 2097152 "$1" && echo && date -r "$1" +%s.%N'


def _root_of(view: SourceView) -> str | None:
    """Any process with the same mounts will do. This one may have ended, or have its pid from a container."""
    if not view["mounts"]:
        return ""
    for process in (f"/proc/{view['pid']}", "/proc/self", *glob.glob("/proc/[0-9]*")):
        with contextlib.suppress(OSError):
            if os.readlink(f"{process}/ns/mnt") == view["mounts"]:
                if _is_as_here(process):
                    return ""
                return f"{process}/root"
    return None


def _is_as_here(process: str) -> bool:
    return all(os.readlink(f"{process}/{link}") == os.readlink(f"/proc/self/{link}") for link in ("ns/mnt", "root"))


def _command_to_read(root: str, path: str) -> list[str]:
    reader = ["/bin/sh", "-c", _READ, "sh"]
    if root:
        return [sys.executable, "-I", "-S", rooted.__file__, root, path, *reader]
    return [*reader, path]


def _decoded(source: bytes) -> str:
    try:
        return importlib.util.decode_source(source)
    except (SyntaxError, LookupError, UnicodeError):
        # Python lets stray bytes pass in a comment, and a long file may have been cut within a character.
        return source.decode(errors="replace")


@dataclass
class SourceFile:
    """One reading of a file. It has no lines until that is done, nor if it has failed."""

    began: float = field(default_factory=time.time)
    done: Future[None] = field(default_factory=Future)
    reader: subprocess.Popen[bytes] | None = None
    _modified: float = math.inf
    _lines: list[str] = field(default_factory=list)

    def lines(self, view: SourceView) -> list[str]:
        if self._modified > view["loaded_by"]:
            return []
        return self._lines

    def read(self, view: SourceView, path: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            if (root := _root_of(view)) is not None:
                self.reader = subprocess.Popen(
                    _command_to_read(root, path),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                    start_new_session=True,
                )
                source, modified, _ = self.reader.communicate()[0].rsplit(b"\n", 2)
                if self.reader.returncode == 0:
                    self._lines = _decoded(source).split("\n")
                    self._modified = float(modified.rstrip(b"%N"))  # BusyBox's `date` may not know %N.
        self.done.set_result(None)


class SourceFiles:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], SourceFile] = {}
        self._lock = threading.RLock()

    def _unfinished(self) -> list[SourceFile]:
        with self._lock:
            return [each for each in self._files.values() if not each.done.done()]

    def request(self, view: SourceView, file: str) -> SourceFile:
        """It returns at once. A process that is newer than the last reading may run a newer text."""
        path = os.path.join(view["folder"], file)
        key = view["mounts"], path
        with self._lock:
            found = self._files.pop(key, None)
            if found is None or (found.done.done() and found.began < view["loaded_by"] <= time.time()):
                found = SourceFile()
                found.done.set_running_or_notify_cancel()  # no one who waits for it can cancel it for the others
                if len(self._unfinished()) >= _MOST_AT_ONCE:
                    found.done.set_result(None)
                    return found
                threading.Thread(target=found.read, args=(view, path), daemon=True).start()
            self._files[key] = found
            if len(self._files) > _MOST_KEPT:
                del self._files[next(key for key, each in self._files.items() if each.done.done())]
            return found

    def wait_briefly(self) -> bool:
        """Whether the readings that are under way have ended. Once one of them is overdue, nobody waits any more."""
        if unfinished := self._unfinished():
            overdue_at = min(each.began for each in unfinished) + _PATIENCE_S
            wait([each.done for each in unfinished], max(0.0, overdue_at - time.time()))
        return not self._unfinished()

    def give_up(self) -> None:
        for each in self._unfinished():
            if each.reader and each.reader.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(each.reader.pid, signal.SIGKILL)


source_files = SourceFiles()
