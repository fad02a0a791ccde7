"""Following a path as a process with another root would.

The kernel resolves an absolute symbolic link under /proc/PID/root from the reader's root, and so leaves the container.
This file is also run as a script, so it imports only the standard library.
"""

from __future__ import annotations

import errno
import os
import sys

_MOST_LINKS = 40  # The kernel's limit.


def resolved(root: str, path: str) -> list[str]:
    """The names that lead from `root` to the file, none of which is a link. It reads the storage, which may hang."""
    names: list[str] = []
    pending, links = path.split("/")[::-1], 0
    while pending:
        name = pending.pop()
        if name == "..":
            del names[-1:]
        elif name in ("", "."):
            continue
        elif os.path.islink(file := os.path.join(root, *names, name)):
            links += 1
            if links > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            target = os.readlink(file)
            if target.startswith("/"):
                names.clear()
            pending += target.split("/")[::-1]
        else:
            names.append(name)
    return names


def within(root: str, path: str) -> str:
    """Our path to a file that is `path` under `root`, or an empty one if it leads nowhere. No root means our own."""
    if not root:
        return path
    try:
        return os.path.join(root, *resolved(root, path))
    except (OSError, ValueError):
        return ""


def hold(root: str, path: str) -> int:
    """A descriptor that only points to the file. A link that appears meanwhile is not followed."""
    descriptor = os.open(root, os.O_PATH)
    try:
        for name in resolved(root, path):
            outer, descriptor = descriptor, os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(outer)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def main(root: str, path: str, *command: str) -> None:
    """Becomes the command, with a path to that file as its last argument."""
    descriptor = hold(root, path)
    os.set_inheritable(descriptor, True)
    os.execv(command[0], [*command, f"/proc/self/fd/{descriptor}"])


if __name__ == "__main__":
    main(*sys.argv[1:])
