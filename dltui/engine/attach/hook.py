"""Putting the dormant hook into a Python environment, and taking it out."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Literal

from dltui.engine.system import procfs
from dltui.frameworks.discovery import entry_field, installed
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.resources import HOOK_SOURCE

_ASK = "import sys, sysconfig; print(sys.version_info >= (3, 10)); print(sysconfig.get_path('purelib'))"
# Python prints a traceback for a line of such a file that raises.
_STARTER = f'import sys; exec("try:\\n import {HOOK_SOURCE.stem}\\nexcept Exception:\\n pass")\n'
_BELLS = re.compile(rb"^_BELLS = .*\n", re.MULTILINE)


def hook_source() -> bytes:
    """The hook needs no dltui, so what it must know of the plug-ins is written into it."""
    source = HOOK_SOURCE.read_bytes()
    bells = sorted({entry_field(each) for each in installed() if each.entered_at and each.can_join_late})
    if not bells:
        return source
    return _BELLS.sub(lambda line: line[0] + f"_BELLS += {bells!a}\n".encode(), source)


class Hook:
    def __init__(self, python: str) -> None:
        if not (program := shutil.which(os.path.expanduser(python))):
            raise UsageError(f"--python {python} is not a program that can be run")
        try:
            answer = subprocess.run(
                [os.path.abspath(program), "-B", "-c", _ASK],
                capture_output=True,
                text=True,
                timeout=60,
                stdin=subprocess.DEVNULL,
                cwd="/",
            )
        except (OSError, subprocess.TimeoutExpired, ValueError):
            raise UsageError(f"{python} cannot be run") from None
        is_new, folder = ["", "", *answer.stdout.splitlines()][-2:]
        if is_new != "True":
            raise UsageError(f"{python} is not Python 3.10 or newer")
        self.python, self.folder = os.path.abspath(program), Path(folder)
        self._module, self._starter = self.folder / HOOK_SOURCE.name, self.folder / "dltui-hook.pth"

    def status(self) -> Literal["installed", "from another release", "not installed"]:
        with contextlib.suppress(OSError):
            is_same = (self._starter.read_text(), self._module.read_bytes()) == (_STARTER, hook_source())
            return "installed" if is_same else "from another release"
        return "not installed"

    def install(self) -> None:
        """A Python that starts meanwhile finds each file whole or not at all."""
        with os_errors_as_usage(f"cannot write to {self.folder}"):
            self.folder.mkdir(parents=True, exist_ok=True)
            for file, content in ((self._module, hook_source()), (self._starter, _STARTER.encode())):
                draft = file.with_name(f".{file.stem}-{os.getpid()}")
                draft.unlink(missing_ok=True)  # a link by that name would be written through
                draft.write_bytes(content)
                draft.chmod(0o644)
                draft.replace(file)

    def remove(self) -> None:
        with os_errors_as_usage(f"cannot remove it from {self.folder}"):
            for file in (self._starter, self._module, *self.folder.glob(f"__pycache__/{self._module.stem}.*.pyc")):
                if file.exists():
                    file.unlink()


def _interpreter_of(pid: int) -> str | None:
    """The job's Python, by the name that it was started with. Only that tells a virtual environment from its base."""
    name = next(iter(procfs.command(pid)), "")
    if os.sep in name:
        python = os.path.join(procfs.link(f"/proc/{pid}/cwd"), name)
    else:
        python = shutil.which(name, path=procfs.environment(pid).get("PATH", "")) or ""
    with contextlib.suppress(OSError):
        # A job in a container may have another environment under the same path.
        is_our_folder = os.path.samefile(os.path.dirname(python), f"/proc/{pid}/root{os.path.dirname(python)}")
        if is_our_folder and os.path.samefile(python, f"/proc/{pid}/exe"):
            return python
    return None


def missing_hook(pid: int) -> Hook | None:
    """The hook of this job's environment, if the job is the user's own and the hook could be installed there."""
    if procfs.owner(pid) == os.geteuid() and (python := _interpreter_of(pid)):
        with contextlib.suppress(UsageError):
            hook = Hook(python)
            if hook.status() == "not installed" and os.access(hook.folder, os.W_OK):
                return hook
    return None
