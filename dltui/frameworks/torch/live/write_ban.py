"""Keeping a copy that only tries the loading from changing any file. All of this runs in that copy.

What Python code writes is dropped, so that a dataset which keeps a log can still be tried. Everything else fails: with
Linux's Landlock, that holds for native code and for other programs too.
"""

from __future__ import annotations

import builtins
import ctypes
import io
import os
import struct
import sys
import tempfile
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.isolation import libc

# These are from linux/landlock.h and linux/prctl.h. The calls have the same numbers on every architecture.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_PATH_BENEATH = 1
_CHANGING = 0b1_1111_1111_0010  # These are the rights to write to a file, and to make or remove anything.
_SET_NO_NEW_PRIVILEGES = 38

_DEVICES = "/dev"  # torch makes its shared memory in /dev/shm.
_CHANGES = ("os.remove", "os.rename", "os.truncate", "os.rmdir", "shutil.rmtree")


def _call(number: int, *arguments: int | bytes) -> int:
    given = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(libc.syscall(number, *given))


def _landlock(writable: tuple[str, ...]) -> None:
    rules = _call(_CREATE_RULESET, struct.pack("Q", _CHANGING), 8, 0)
    if rules < 0:
        return  # Linux has it from 5.13 on.
    for folder in writable:
        _call(_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", _CHANGING, os.open(folder, os.O_PATH)), 0)
    libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, rules, 0)


class WriteBan:
    def __init__(self, scratch: str) -> None:
        """Temporary files go to the folder `scratch`."""
        self._writable = _DEVICES, scratch
        self._dropped: set[str] = set()
        self._obstacle: Obstacle | None = None
        tempfile.tempdir = os.environ["TMPDIR"] = scratch
        sys.dont_write_bytecode = True
        _landlock(self._writable)
        self._open = io.open
        builtins.open = io.open = self._open_or_drop
        sys.addaudithook(self._audit)

    def _protected(self, path: Any) -> str | None:
        if isinstance(path, int):
            return None
        full = os.path.abspath(os.fsdecode(path))
        if any(os.path.commonpath([full, folder]) == folder for folder in self._writable):
            return None
        return full

    def _open_or_drop(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        path = self._protected(file)
        if path and "r" not in mode:
            self._dropped.add(path)
            return self._open(os.devnull, mode.replace("x", "w"), *args, **kwargs)
        return self._open(file, mode, *args, **kwargs)

    def _refuse(self, deed: str) -> None:
        self._obstacle = self._obstacle or Obstacle(
            f"the loading {deed}, so workers could get in each other's way",
            "Keep such data in memory, or in a file that `tempfile` makes.",
        )
        raise PermissionError(self._obstacle.reason)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (path := self._protected(arguments[0])):
            if path in self._dropped:
                self._refuse(f"writes {path} and reads it back")
            if arguments[2] & os.O_ACCMODE != os.O_RDONLY:
                self._refuse(f"opens {path} for writing")
        elif event in _CHANGES and (path := self._protected(arguments[0])):
            is_in_open_folder = arguments[-1] not in (None, -1) and event != "os.truncate"
            if not is_in_open_folder:  # That is how rmtree goes on, once its first call has passed.
                self._refuse(f"removes or replaces {path}")

    def check(self) -> None:
        """Raises Obstacle if a change was refused, even if the loading has passed over the error."""
        if self._obstacle:
            raise self._obstacle
