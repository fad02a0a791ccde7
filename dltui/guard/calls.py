"""The system calls that can change a file or reach past the guard, and what one of them asks for."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

Act = Literal["open", "truncate", "remove", "remove_folder", "move", "link", "make", "touch", "run", "enter", "signal"]

_CURRENT_FOLDER = -100
_LONGEST_PATH = 4096
# To the guard, these would name its own descriptors, and not those of the process that asks.
_RELATIVE_TO_THE_CALLER = {
    "/dev/stdin": "/fd/0",
    "/dev/stdout": "/fd/1",
    "/dev/stderr": "/fd/2",
    "/dev/fd": "/fd",
    "/proc/self": "",
    "/proc/thread-self": "",
}


class Operand(NamedTuple):
    """Which arguments of a call name a file."""

    path: int | None
    descriptor: int | None = None
    """Of the folder that the path starts in, or of the file itself if there is no path."""


class Call(NamedTuple):
    act: Act
    x86_64: int
    aarch64: int | None
    target: Operand | None = None
    source: Operand | None = None
    flags: int | None = None


CALLS = {
    "open": Call("open", 2, None, Operand(0), flags=1),
    "openat": Call("open", 257, 56, Operand(1, 0), flags=2),
    "creat": Call("truncate", 85, None, Operand(0)),
    "truncate": Call("truncate", 76, 45, Operand(0)),
    "unlink": Call("remove", 87, None, Operand(0)),
    "unlinkat": Call("remove", 263, 35, Operand(1, 0), flags=2),
    "rmdir": Call("remove_folder", 84, None, Operand(0)),
    "rename": Call("move", 82, None, Operand(1), Operand(0)),
    "renameat": Call("move", 264, 38, Operand(3, 2), Operand(1, 0)),
    "renameat2": Call("move", 316, 276, Operand(3, 2), Operand(1, 0), flags=4),
    "link": Call("link", 86, None, Operand(1), Operand(0)),
    "linkat": Call("link", 265, 37, Operand(3, 2), Operand(1, 0)),
    "symlink": Call("make", 88, None, Operand(1)),
    "symlinkat": Call("make", 266, 36, Operand(2, 1)),
    "mkdir": Call("make", 83, None, Operand(0)),
    "mkdirat": Call("make", 258, 34, Operand(1, 0)),
    "mknod": Call("make", 133, None, Operand(0)),
    "mknodat": Call("make", 259, 33, Operand(1, 0)),
    "chmod": Call("touch", 90, None, Operand(0)),
    "fchmod": Call("touch", 91, 52, Operand(None, 0)),
    "fchmodat": Call("touch", 268, 53, Operand(1, 0)),
    "fchmodat2": Call("touch", 452, 452, Operand(1, 0)),
    "chown": Call("touch", 92, None, Operand(0)),
    "fchown": Call("touch", 93, 55, Operand(None, 0)),
    "lchown": Call("touch", 94, None, Operand(0)),
    "fchownat": Call("touch", 260, 54, Operand(1, 0)),
    "utime": Call("touch", 132, None, Operand(0)),
    "utimes": Call("touch", 235, None, Operand(0)),
    "futimesat": Call("touch", 261, None, Operand(1, 0)),
    "utimensat": Call("touch", 280, 88, Operand(1, 0)),
    "execve": Call("run", 59, 221, Operand(0)),
    "execveat": Call("run", 322, 281, Operand(1, 0)),
    "mount": Call("enter", 165, 40),
    "move_mount": Call("enter", 429, 429),
    "pivot_root": Call("enter", 155, 41),
    "chroot": Call("enter", 161, 51),
    "setns": Call("enter", 308, 268),
    "kill": Call("signal", 62, 129),
}

WITHHELD = {
    "openat2": Call("open", 437, 437),
    "open_by_handle_at": Call("open", 304, 265),
    "io_uring_setup": Call("open", 425, 425),
}
"""These hide what they open from a filter. A program is told that the kernel lacks them, and uses the plain calls."""


def as_int(argument: int) -> int:
    return ctypes.c_int(argument).value


class Request(NamedTuple):
    """A thread that waits in one of these calls."""

    id: int
    thread: int
    call: Call
    arguments: Sequence[int]

    @property
    def flags(self) -> int:
        if self.call.flags is None:
            return 0
        return self.arguments[self.call.flags]

    def typed_path(self, operand: Operand) -> str:
        """The path as the program gave it. It is empty if a descriptor alone names the file."""
        if operand.path is None or not self.arguments[operand.path]:
            return ""
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            text = os.pread(memory, _LONGEST_PATH, self.arguments[operand.path])
        finally:
            os.close(memory)
        return os.fsdecode(text.partition(b"\0")[0])

    def real_path(self, operand: Operand, follows_link: bool) -> str:
        """The one name of that file. Without `follows_link`, a symbolic link stands for itself."""
        path = self.typed_path(operand)
        for prefix, within in _RELATIVE_TO_THE_CALLER.items():
            if f"{path}/".startswith(f"{prefix}/"):
                path = f"/proc/{self.thread}{within}{path.removeprefix(prefix)}"
        start = f"/proc/{self.thread}/cwd"
        if operand.descriptor is not None and as_int(self.arguments[operand.descriptor]) != _CURRENT_FOLDER:
            start = f"/proc/{self.thread}/fd/{as_int(self.arguments[operand.descriptor])}"
        folder, name = os.path.split(os.path.join(start, path).rstrip("/"))
        if follows_link or not path or name in ("", ".", ".."):
            return os.path.realpath(os.path.join(start, path))
        return os.path.join(os.path.realpath(folder), name)
