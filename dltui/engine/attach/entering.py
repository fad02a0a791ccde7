"""Asking a running process to load the probe. No debugger is ever used: injecting through one kills jobs.

The request is a file that only the owner can have made. The dormant hook finds it at the job's next call of `next()`.
Where there is none, Python 3.14 can be asked to run the hook once.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from dltui.engine.attach.hook import hook_source
from dltui.engine.system import procfs
from dltui.engine.system.containers import container_of, has_own_pids
from dltui.engine.system.procfs import Stat
from dltui.frameworks.discovery import plug_ins_for_job
from dltui.model.resources import HOOK_SOURCE, PACKAGE, package_for_jobs
from dltui.model.rooted import within
from dltui.protocol.wire import WATCH_VARIABLE

HOW_TO_GET_IN = "`dltui hook install` in the job's environment lets dltui into the jobs that start after it"
_PYTHON = re.compile(rb"/(?:lib)?python3\.(\d+)")
_REMOTE_EXEC = "import sys; sys.remote_exec(int(sys.argv[1]), sys.argv[2])"
_OLDEST_MINOR, _REMOTE_EXEC_MINOR = 10, 14
_CLOCK_SLACK_S = 1
_HOOK = HOOK_SOURCE.relative_to(PACKAGE)


def _minor_version(pid: int) -> int | None:
    found = _PYTHON.search(os.fsencode(procfs.link(f"/proc/{pid}/exe")) + procfs.read_whole(f"/proc/{pid}/maps"))
    return int(found[1]) if found else None


def _in_files_of(pid: int, path: Path | str) -> str:
    if container_of(pid):
        return within(f"/proc/{pid}/root", str(path))
    return f"/proc/{pid}/root{path}"


def _runs_our_python(pid: int) -> bool:
    """A container's Python may have the path of another one here."""
    with contextlib.suppress(OSError):
        return os.path.samefile(procfs.link(f"/proc/{pid}/exe"), f"/proc/{pid}/exe")
    return False


def is_shut_in(pid: int, address: str) -> bool:
    """Whether its container keeps a probe from this engine."""
    return has_own_pids(pid) or not os.path.exists(_in_files_of(pid, address))


def _package_for(pid: int) -> Path:
    """A job with a /tmp of its own may still reach the installed package."""
    copy = package_for_jobs()
    return copy if os.path.exists(_in_files_of(pid, copy / _HOOK)) else PACKAGE


def _hook_to_run(package: Path) -> Path:
    """It knows every framework. The job may run it long after this session, so it is kept in the copy."""
    plain = package / _HOOK
    if package == PACKAGE:
        return plain
    source = hook_source()
    hook = plain.with_name(f"{plain.stem}-{zlib.crc32(source):08x}.py")
    if not hook.exists():
        with tempfile.NamedTemporaryFile(dir=hook.parent, delete=False) as draft:
            draft.write(source)
        os.replace(draft.name, hook)
    return hook


def why_not_enter(pid: int, address: str) -> str | None:
    if procfs.owner(pid) != os.geteuid():
        return "only the job's owner may go inside it"
    if WATCH_VARIABLE in procfs.environment(pid):
        return "`dltui run` has put a probe there already, and `dltui open` shows it"
    if (_minor_version(pid) or _OLDEST_MINOR) < _OLDEST_MINOR:
        return "its Python is older than 3.10"
    if is_shut_in(pid, address) or not os.path.exists(_in_files_of(pid, _package_for(pid) / _HOOK)):
        return "it cannot reach dltui's files; run dltui in its container"
    return None


class Claims:
    """The processes that this session is inside, or on its way into. Each takes one session at a time.

    A claim is a lock on a folder in /proc that only the owner can open. The job cannot notice it, and it goes with the
    engine, however that ends.
    """

    def __init__(self) -> None:
        self._descriptors: dict[int, int] = {}

    def take(self, pids: Iterable[int]) -> bool:
        """Claims all or none. Every session begins with the same process, so two never end up with a part each."""
        new = sorted(set(pids) - self._descriptors.keys())
        for pid in new:
            with contextlib.suppress(OSError):  # a call says what is wrong with a process that cannot be claimed
                self._descriptors[pid] = os.open(f"/proc/{pid}/fd", os.O_RDONLY)
                try:
                    fcntl.flock(self._descriptors[pid], fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    self.release(new)
                    return False
        return True

    def release(self, pids: Iterable[int]) -> None:
        for pid in self._descriptors.keys() & set(pids):
            os.close(self._descriptors.pop(pid))


class Call:
    def __init__(self, process: Stat, address: str) -> None:
        self._process, self._address = process, address
        self._file = Path(_in_files_of(process.pid, "/tmp"), f"dltui-wake-{os.geteuid()}-{process.pid}")
        self._is_made = False
        self.problem: str | None = None
        self.is_sure_to_be_heard = False

    def make(self) -> None:
        """It may start a process, and waits for that."""
        process, draft = self._process, self._file.with_name(f"{self._file.name}-{os.getpid()}")
        started = time.time() - process.age_s + _CLOCK_SLACK_S
        self.problem = why_not_enter(process.pid, self._address)
        try:
            if not self.problem:
                package = _package_for(process.pid)
                entry = (package / _HOOK).with_name("_dltui_entry.py").read_text(encoding="utf-8")
                arguments = (str(package), self._address, started, plug_ins_for_job())
                self._refusal.unlink(missing_ok=True)
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
                    os.fchmod(file.fileno(), 0o600)
                    file.write(f"{process.start}\n{entry}\nenter(*{arguments!a})\n")
                draft.replace(self._file)
                self._is_made = True
                self._run_hook_once(package)
        except OSError as error:
            self.problem = f"its /tmp cannot be written to ({error.strerror})"
            with contextlib.suppress(OSError):
                draft.unlink()

    def _run_hook_once(self, package: Path) -> None:
        """Ask the job to run the hook. Only the same Python can ask this of a process, so the job's own does."""
        pid = self._process.pid
        if (_minor_version(pid) or 0) >= _REMOTE_EXEC_MINOR and _runs_our_python(pid) and procfs.reread(self._process):
            hook = _hook_to_run(package)
            libraries = {
                name: value
                for name, value in procfs.environment(pid).items()
                if name in ("LD_LIBRARY_PATH", "PYTHONHOME")
            }
            command = [procfs.link(f"/proc/{pid}/exe"), "-S", "-P", "-c", _REMOTE_EXEC, str(pid), str(hook)]
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                done = subprocess.run(command, env=libraries, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
                self.is_sure_to_be_heard = done.returncode == 0

    @property
    def _refusal(self) -> Path:
        return Path(f"{self._address}-refused-{self._process.pid}")

    @property
    def was_heard(self) -> bool:
        return self._is_made and not self._file.exists()

    @property
    def is_unheard(self) -> bool:
        """Whether nothing has come of the call, as always in a job that has no hook."""
        return not (self.was_heard or self.is_sure_to_be_heard or self.problem)

    @property
    def is_open(self) -> bool:
        """Whether the probe may still come in."""
        return self._is_made and not self.why_it_failed()

    def why_it_failed(self) -> str | None:
        with contextlib.suppress(OSError):
            self.problem = self.problem or self._refusal.read_text() or None
        return self.problem

    def withdraw(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_made and self._address.encode() in self._file.read_bytes():
                self._file.unlink()
                self._is_made = False
