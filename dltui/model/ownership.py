"""Under `sudo -E`, root has a user's home. Whatever dltui then makes in a folder of that user's is given to them.

An audit hook sees each file, folder and link that this process is about to make, in dltui's code or in a library's.
Python has no hook for after the act, so the new entry is handed over at the next audited event. Compiled code and
other programs raise no event, so the caches in which they write are searched at the end. In any other process than
root's with a user behind it, none of this happens.
"""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGE = Path(__file__).parent.parent
# For each event that makes something, which of its arguments is the new path.
_NEW_PATH_AT = {"open": 0, "os.mkdir": 0, "os.symlink": 1}
_CACHES = ("$HOME/.cache", "$HOME/.nv", "$HOME/.triton", "$XDG_CACHE_HOME", "$HF_HOME")
_MOST_OLD_FOLDERS = 5000  # a package manager's cache can take minutes to walk
_CLOCK_SLACK_S = 1  # a file's time comes from a coarser clock


def users_behind_root() -> set[int]:
    """The user who ran sudo, and the one whose home this is. Empty unless this process is root's."""
    if os.geteuid():
        return set()
    users = set()
    with contextlib.suppress(KeyError, ValueError):
        users.add(int(os.environ["SUDO_UID"]))
    with contextlib.suppress(KeyError, OSError):
        users.add(os.stat(os.environ["HOME"]).st_uid)
    return users - {0}


def is_ours(uid: int) -> bool:
    """Whether a file with this owner may be one that this user's dltui made."""
    return uid == os.getuid() or uid in users_behind_root()


def _hand_over(path: str, users: set[int]) -> None:
    """The user may swap entries meanwhile, so it works on descriptors, and follows no link to a file of root's."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        owner, name = os.fstat(folder), os.path.basename(path)
        if owner.st_uid not in users:
            return
        if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
            return
        entry = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        opened.callback(os.close, entry)
        made = os.fstat(entry)
        if made.st_uid == 0 and (stat.S_ISDIR(made.st_mode) or made.st_nlink == 1):
            os.fchown(entry, owner.st_uid, owner.st_gid)


def _hand_over_bytecode(users: set[int]) -> None:
    """What Python compiled before the hook was in, and what a watched job compiled of dltui."""
    specs = [vars(module).get("__spec__") for module in list(sys.modules.values()) if type(module) is ModuleType]
    files = [spec.cached for spec in specs if spec and spec.cached]
    files += map(str, _PACKAGE.rglob("*.pyc"))
    for path in (*set(map(os.path.dirname, files)), *files):
        with contextlib.suppress(OSError):
            if os.lstat(path).st_uid == 0 and "__pycache__" in path:
                _hand_over(path, users)


def _hand_over_caches(users: set[int], since: float) -> None:
    """New folders are searched whole, and older ones from the top down."""
    paths = deque(os.path.realpath(path) for path in map(os.path.expandvars, _CACHES) if os.path.isabs(path))
    old_folders = 0
    while paths:
        with contextlib.suppress(OSError):
            found = os.lstat(path := paths.popleft())
            is_changed = found.st_mtime >= since
            if is_changed and found.st_uid == 0:
                _hand_over(path, users)
            if not stat.S_ISDIR(found.st_mode):
                continue
            if is_changed:
                paths.extend(entry.path for entry in os.scandir(path))
            elif old_folders < _MOST_OLD_FOLDERS:
                old_folders += 1
                paths.extend(entry.path for entry in os.scandir(path) if entry.is_dir(follow_symlinks=False))


class _NewEntries:
    def __init__(self) -> None:
        self.users: set[int] = set()
        self._expected: dict[str, int] = {}
        """The paths that are about to be made, each with the thread that makes it."""
        self._inside = threading.local()

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.users or not (self._expected or event in _NEW_PATH_AT) or vars(self._inside):
            return
        self._inside.is_busy = True  # handing over raises events of its own
        try:
            self._settle()
            if event in _NEW_PATH_AT and (event != "open" or arguments[2] & os.O_CREAT):
                self._expect(arguments[_NEW_PATH_AT[event]])
        finally:
            del self._inside.is_busy

    def _expect(self, given: Any) -> None:
        with contextlib.suppress(OSError, TypeError, ValueError):  # it may be a descriptor
            path = os.path.realpath(os.fsdecode(given))
            if not os.path.lexists(path):
                self._expected[path] = threading.get_ident()

    def _settle(self) -> None:
        for path, thread in self._expected.copy().items():
            if os.path.lexists(path):
                _hand_over(path, self.users)
            elif thread != threading.get_ident():
                continue  # that thread may still be on its way to making it
            self._expected.pop(path, None)


@functools.cache
def _new_entries() -> _NewEntries:
    """An audit hook cannot be taken out again, so a process has only this one."""
    entries = _NewEntries()
    sys.addaudithook(entries.on_event)
    return entries


@contextlib.contextmanager
def handing_over() -> Iterator[None]:
    """Each of dltui's processes runs within this. Its forks do too."""
    if not (users := users_behind_root()):
        yield
        return
    _hand_over_bytecode(users)
    entries, began = _new_entries(), time.time() - _CLOCK_SLACK_S
    before, entries.users = entries.users, users
    try:
        yield
    finally:
        sys.audit("dltui.done")  # the last new entry waits for an event
        entries.users = before
        _hand_over_bytecode(users)
        _hand_over_caches(users, began)


def run_handing_over(main: Callable[[], object]) -> None:
    """For a one-line program, which can hold no `with`."""
    with handing_over():
        main()
