"""A copy of the package on a local disk, from which a job imports dltui.

A job imports for as long as it runs: in each new worker, and in each process that it starts. Meanwhile the installed
package may be upgraded or removed, or its storage may hang. There is one copy for each release and user. It outlives
the session, as the job may.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

_ROOTS = ("/tmp", "/var/tmp", "/dev/shm")  # TMPDIR may be on the network, or be removed before the job ends
_LINKED = "bundled"


def _files(package: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(package):
        inner[:] = sorted(set(inner) - {_LINKED})
        within = os.path.relpath(folder, package)
        yield from (os.path.join(within, name) for name in sorted(names))


def _release(package: Path, files: list[str]) -> str:
    """The version's number would not tell two states of a checkout apart."""
    found = {file: os.stat(os.path.join(package, file)) for file in files if "__pycache__" not in file}
    facts = [(file, each.st_size, each.st_mtime_ns) for file, each in found.items()]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _make_folder(folder: Path, mode: int = 0o755) -> None:
    """Whatever the umask, nobody else may write to it. Others may read, since a job may change its user."""
    if not os.path.lexists(folder):
        _make_folder(folder.parent)
        with contextlib.suppress(FileExistsError):
            folder.mkdir(mode)
            folder.chmod(mode)


def _own_folder(root: str) -> Path:
    """Anybody may have made a folder of this name, and the job runs what is in it."""
    folder = Path(root, f"dltui-code-{os.geteuid()}")
    _make_folder(folder, 0o711)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder


def _folder_of(release: str, own: Path) -> Path:
    """Its name cannot be guessed, so nobody can put code there on another machine that the job's path reaches."""
    if not any(own.glob(f"{release}-*")):
        os.chmod(tempfile.mkdtemp(prefix=f"{release}-", dir=own), 0o755)
    return min(own.glob(f"{release}-*"))


def _copy_file(source: Path, target: Path) -> None:
    """It appears whole. It keeps its time of change, so the bytecode that is cached beside it stays valid."""
    _make_folder(target.parent)
    draft = target.with_name(f".{target.name}-{os.getpid()}")
    try:
        shutil.copyfile(source, draft)
        draft.chmod(0o644)
        found = source.stat()
        os.utime(draft, ns=(found.st_atime_ns, found.st_mtime_ns))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _complete(copy: Path, package: Path, files: list[str]) -> None:
    """Something that tidies temporary files may have taken a part of it."""
    _make_folder(copy)
    with contextlib.suppress(OSError):  # It stays open, since systemd-tmpfiles leaves a locked folder alone.
        fcntl.flock(os.open(copy, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    for file in files:
        if not os.path.exists(os.path.join(copy, file)):
            _copy_file(package / file, copy / file)
    with contextlib.suppress(FileExistsError):
        linked = package / _LINKED
        if not linked.is_dir():
            linked = package.parent
        (copy / _LINKED).symlink_to(linked)


@functools.cache
def kept_copy(package: Path) -> Path:
    """The copy's folder, or the package's own if no local disk will take one."""
    files = list(_files(package))
    for root in filter(os.path.isdir, _ROOTS):
        with contextlib.suppress(OSError):
            # Stacks are read as a library's, and not as the user's own, by this folder's name.
            copy = _folder_of(_release(package, files), _own_folder(root)) / "site-packages" / package.name
            _complete(copy, package, files)
            return copy
    return package
