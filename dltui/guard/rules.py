"""What becomes of each call that the guarded code makes."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass

from dltui.guard import processes
from dltui.guard.calls import Request, as_int
from dltui.guard.made_files import MadeFiles, is_text
from dltui.guard.stand_ins import LARGEST_COPY_BYTES, StandIns
from dltui.model.cache_folder import cache_folder
from dltui.protocol.guarding import TOO_LARGE_TO_COPY

# Each tensor that a worker hands over, and each lock between processes, makes and removes one of these.
# OpenMP has one for each process, and removes any that a killed process with the same id has left.
_SHARED_MEMORY = ("/dev/shm/torch_", "/dev/shm/sem.", "/dev/shm/__KMP_REGISTERED_LIB_")
# These have a server do the work, which no filter follows. Only their names tell them from a download.
_ELSEWHERE = {"at", "bsub", "qsub", "ray", "sbatch", "srun", "systemd-run"}
_ELSEWHERE |= {"docker", "kubectl", "nerdctl", "rsh", "screen", "ssh", "tmux"}
_PASSING_FILE = re.compile(r"\.lock$|/tmp[a-z0-9_]{8}$")  # The second is a name from `tempfile`.
_REMOVES_FOLDER = 0x200  # AT_REMOVEDIR
_NEVER_REPLACES = 1  # RENAME_NOREPLACE


@dataclass(frozen=True)
class Allow:
    is_hand_off: bool = False
    """The call is part of passing a batch on, so the answer must be quick."""


@dataclass(frozen=True)
class Skip:
    """The call is not made. Without an error, it seems to succeed."""

    error: int = 0


@dataclass(frozen=True)
class OpenInstead:
    path: str


@dataclass(frozen=True)
class Stop:
    """All the guarded processes are ended, before this call would `act`."""

    act: str
    path: str | None = None


Ruling = Allow | Skip | OpenInstead | Stop


def _found(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:  # The call would then make the file, or fail in the same way.
        return None


def _is_within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


class Rules:
    def __init__(self, made: MadeFiles, stand_ins: StandIns, runtime: str, allowed: Iterable[str]) -> None:
        self.sealed: set[int] = set()
        """Processes that are leaving a script which was stopped. Its handlers may write and start nothing."""
        self.leftovers: set[str] = set()
        """Files that their maker would have removed or renamed, had it gone on."""
        self._made, self._stand_ins = made, stand_ins
        self._free = ("/proc", os.path.realpath(runtime))
        self._allowed = [os.path.realpath(path) for path in (*allowed, str(cache_folder()))]

    def rule_on(self, request: Request) -> Ruling:
        call = request.call
        if call.act == "signal":
            return self._signal(as_int(request.arguments[0]), as_int(request.arguments[1]))
        if call.target is None:
            return Stop("enter a container or mount something")
        typed = request.typed_path(call.target)
        if typed.startswith(_SHARED_MEMORY) and call.act in ("open", "remove", "link"):
            return Allow(is_hand_off=True)
        if self._is_sealed(request.thread):
            return Skip(errno.EROFS)
        if call.act == "run":
            return self._run(typed)

        follows_link = call.act in ("open", "truncate", "touch")
        if call.act == "open" and request.flags & (os.O_NOFOLLOW | os.O_EXCL):
            follows_link = False
        path = request.real_path(call.target, follows_link)
        if call.source is not None:
            source = request.real_path(call.source, follows_link=False)
            if call.act == "link":
                return self._link(request, source, path)
            return self._move(request, source, path)
        if _is_within(path, self._free):
            return Allow()
        found = _found(path)
        if found is None:
            if call.act in ("open", "truncate", "make"):
                return self._make(request, path)
            return Allow()
        if call.act in ("remove", "remove_folder"):
            return self._remove(request, path, found)
        if call.act == "make" or (call.act == "open" and request.flags & os.O_EXCL and request.flags & os.O_CREAT):
            return Allow()  # It fails, as the file is there.
        return self._change(request, path, found)

    def _is_sealed(self, thread: int) -> bool:
        if not self.sealed:
            return False
        return any(process.pid in self.sealed for process in processes.lineage(processes.process_of(thread)))

    def _is_allowed(self, path: str) -> bool:
        return _is_within(path, (*self._free, *self._allowed))

    def _make(self, request: Request, path: str) -> Ruling:
        project, git, _ = path.partition("/.git/")
        if git and not (self._made.has(f"{project}/.git") or self._is_allowed(path)):
            # Even `git status` would lock the index and renew it. In a read-only repository it only reads.
            return Skip(errno.EROFS)
        if request.flags & os.O_EXCL and _PASSING_FILE.search(path):
            self.leftovers.add(path)
        self._made.note(path, request.thread)
        return Allow()

    def _change(self, request: Request, path: str, found: os.stat_result) -> Ruling:
        if self._made.has_contents_of(path):
            if request.call.act != "touch" or not self._made.is_in_use(path):
                self._made.note(path, request.thread)
            return Allow()
        if self._is_allowed(path):
            return Allow()
        if request.call.act == "touch":
            return Skip()
        if not (stat.S_ISREG(found.st_mode) and os.access(path, os.W_OK)):
            return Allow()  # It is a device or a pipe, or else the call fails.
        if request.call.act == "truncate":
            return Stop("overwrite", path)
        return self._open_old(path, found.st_size, request.flags)

    def _open_old(self, path: str, size: int, flags: int) -> Ruling:
        also_reads = flags & os.O_ACCMODE != os.O_WRONLY
        if size == 0 and also_reads:
            self._stand_ins.note_lock(path)
            return Allow()
        if size == 0:
            return OpenInstead(self._stand_ins.sink_for(path))
        if flags & os.O_TRUNC:
            return Stop("overwrite", path)
        if flags & os.O_APPEND and not also_reads:
            # A log may lose its new lines. Other files may hold offsets into a file of records.
            if is_text(path):
                return OpenInstead(self._stand_ins.sink_for(path))
            return Stop("add to", path)
        if size > LARGEST_COPY_BYTES:
            # SQLite and LMDB then open it for reading alone.
            print(f"dltui: {TOO_LARGE_TO_COPY}: {path}", flush=True)
            return Skip(errno.EROFS)
        return OpenInstead(self._stand_ins.copy_of(path))

    def _remove(self, request: Request, path: str, found: os.stat_result) -> Ruling:
        if self._made.has(path) or self._is_allowed(path) or stat.S_ISSOCK(found.st_mode):
            return Allow()
        if path in self._stand_ins.locks:
            return Skip()
        is_folder = stat.S_ISDIR(found.st_mode)
        is_for_a_folder = request.call.act == "remove_folder" or bool(request.flags & _REMOVES_FOLDER)
        if is_folder != is_for_a_folder:
            return Allow()  # It fails, as the call is for the other kind of file.
        if is_folder and os.listdir(path):
            return Skip(errno.ENOTEMPTY)
        return Stop("delete", path)

    def _link(self, request: Request, source: str, target: str) -> Ruling:
        if _found(target) is None:
            is_old = not (self._made.has_contents_of(source) or _is_within(source, self._free))
            if is_old and _is_within(target, self._free):
                return Skip(errno.EXDEV)  # Nothing is checked there, so the program must make a copy.
            self._made.note(target, request.thread, is_link_to_old=is_old)
        return Allow()

    def _move(self, request: Request, source: str, target: str) -> Ruling:
        is_replacing = _found(target) is not None
        if _found(source) is None or (is_replacing and request.flags & _NEVER_REPLACES):
            return Allow()
        if not (self._is_allowed(source) or self._made.has_all_of(source)):
            return Stop("move", source)
        # Python renews the compiled form of a module that was edited.
        is_bytecode = os.path.basename(os.path.dirname(target)) == "__pycache__"
        if is_replacing and not (is_bytecode or self._is_allowed(target) or self._made.has_all_of(target)):
            self.leftovers.add(source)
            return Stop("overwrite", target)
        self._made.note_move(source, target, request.thread, is_all_new=_is_within(source, self._free))
        return Allow()

    def _run(self, program: str) -> Ruling:
        if os.path.basename(program) in _ELSEWHERE and os.access(program, os.X_OK):
            return Stop(f"hand its work to {os.path.basename(program)}")
        return Allow()

    def _signal(self, pid: int, number: int) -> Ruling:
        """A launch script may begin by killing the last run."""
        if number == 0 or pid == 0:
            return Allow()
        if pid == -1:
            return Stop("signal every process")
        if not processes.is_guarded(abs(pid)):
            return Stop(f"signal process {abs(pid)}, which it did not start")
        return Allow()
