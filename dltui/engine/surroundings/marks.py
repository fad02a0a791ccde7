"""Marks, which tell whether two values are the same without keeping them.

A mark is a digest with a random key that no session holds, so a session gives no way to test a guess. The key lies in
dltui's home, which may be copied with its sessions. So a mark is short enough for one wrong guess in 65,536 to fit too,
and for what looks secret the key is mixed with the kernel's boot id, which dltui stores nowhere.
"""

from __future__ import annotations

import contextlib
import hmac
import os
import tempfile
from pathlib import Path

from dltui.engine.system import procfs
from dltui.protocol.surroundings import Mark

_KEY_BYTES = 32
_KEY_ID_BYTES = 4
_MARK_BYTES = 2
_OTHERS_ACCESS = 0o077


def _store_new_key(file: Path) -> None:
    """Several machines may do this at once, and the first one's stays."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as new, contextlib.suppress(FileExistsError):
        new.write(os.urandom(_KEY_BYTES))
        os.link(new.name, file)


def key_in(file: Path) -> bytes:
    """The user's key. If no private one can be had, it is one for this session alone."""
    with contextlib.suppress(OSError):
        if not file.exists():
            _store_new_key(file)
        key = file.read_bytes()
        if len(key) == _KEY_BYTES and not file.stat().st_mode & _OTHERS_ACCESS:
            return key
    return os.urandom(_KEY_BYTES)


def _boot_id() -> bytes:
    return procfs.read("/proc/sys/kernel/random/boot_id") or os.urandom(_KEY_BYTES)


def _digest(key: bytes, message: bytes, length: int) -> int:
    return int.from_bytes(hmac.digest(key, message, "sha256")[:length], "big")


class Marker:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._key_for_secrets = hmac.digest(key, b"boot " + _boot_id(), "sha256")

    def mark(self, name: str, value: bytes, is_secret: bool = False) -> Mark:
        """The name counts too, so that the marks of one value under several names do not add up."""
        key = self._key_for_secrets if is_secret else self._key
        message = b"value %b\0%b" % (os.fsencode(name), value)
        return _digest(key, b"key", _KEY_ID_BYTES), _digest(key, message, _MARK_BYTES)
