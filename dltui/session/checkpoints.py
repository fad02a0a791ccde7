"""Saved states, so that a long session opens and seeks without being read from its start.

They are only a cache. The engine saves them as it records, and a reader saves those that it found missing.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from dltui.model.ownership import is_ours
from dltui.model.secrets import Redactor
from dltui.session import fold, losses
from dltui.session.budget import Budget, free_bytes
from dltui.session.log import learn_secrets, open_private
from dltui.session.recent import Part
from dltui.session.state import Node
from dltui.session.store import beside, event_logs, home, make_private_folder

EVERY_BYTES = 4 << 20
EVERY_RECENT_BYTES = 1 << 20
EDITION = "3"
"""Change it only when the same log must give another state than before. A new field with a default needs no change."""
_FIRST_EDITION = "4b719f63"
_SECOND_EDITION = "f3080450"
_READABLE = (EDITION, _SECOND_EDITION, _FIRST_EDITION)
_MOST_BYTES = 1 << 30
_TAIL_BYTES = 32
_MOST_CACHED_LOGS = 16


class Checkpoint(NamedTuple):
    offset: int
    """How far into the log it reaches."""
    number: int | None
    """That of the last line before the offset."""
    node: Node


class _File(NamedTuple):
    offset: int
    t: int
    edition: str
    path: Path


def _fields_of(state: object) -> dict[str, object]:
    return {name: value for name, value in vars(state).items() if not name.startswith("_")}


def freeze(node: Node) -> str:
    """A copy that another thread may save while the state goes on changing."""
    # msgspec's own JSON has no NaN or infinity, and refuses the lone surrogates of undecodable file names.
    return json.dumps(node, default=_fields_of, separators=(",", ":"))


def thaw(state: dict[str, Any], redact: Redactor) -> Node:
    """Whatever is known to be a secret by now is hidden in it."""
    for named in (state, *state["trials"]):
        learn_secrets(named, redact)
    return msgspec.convert(redact.everything_in(state), Node, str_keys=True)


def bytes_until_next(frozen: str) -> int:
    """A large state takes long to save, and so is saved less often."""
    return max(EVERY_BYTES, 4 * len(frozen))


def _cache_of(log: Path) -> Path:
    return home() / "checkpoints" / f"{zlib.crc32(os.fsencode(log.resolve())):08x}"


def _folder_to_save_in(log: Path) -> Path:
    """Nothing is left in a session that is read-only or another user's."""
    if is_ours(log.stat().st_uid) and os.access(log.parent, os.W_OK):
        own = beside(log, "checkpoints", "")
        own.mkdir(mode=0o700, exist_ok=True)
        if os.access(own, os.W_OK) and not own.is_symlink():
            return own
    cache = _cache_of(log)
    make_private_folder(cache)
    others = sorted(set(cache.parent.iterdir()) - {cache}, key=os.path.getmtime, reverse=True)
    for oldest in others[_MOST_CACHED_LOGS:]:
        shutil.rmtree(oldest, ignore_errors=True)
    return cache


def _files_in(folder: Path) -> Iterator[_File]:
    with contextlib.suppress(OSError):
        for path in folder.glob("*-*-*.z"):
            with contextlib.suppress(ValueError):
                edition, offset, t = path.stem.split("-")
                yield _File(int(offset), int(t), edition, path)


def _tail(log: Path, offset: int) -> str:
    """The bytes before an offset. They tell whether a log is still the one that a checkpoint was made from."""
    with log.open("rb") as file:
        file.seek(max(0, offset - _TAIL_BYTES))
        return file.read(min(offset, _TAIL_BYTES)).hex()


def _most_crowded(files: list[_File]) -> int:
    """The place of the one whose two neighbours lie closest together. The newest is chosen only if it is alone."""
    offsets = [0, *(file.offset for file in files)]
    return min(range(len(files) - 1), key=lambda at: offsets[at + 2] - offsets[at], default=0)


def _make_room(folder: Path, room: int) -> None:
    """Those that no reader of this release can use go first, and then those that lie closest to another."""
    files = []
    for file in sorted(_files_in(folder)):
        if file.edition in _READABLE:
            files.append(file)
        else:
            file.path.unlink(missing_ok=True)
    used = sum(file.path.stat().st_size for file in files)
    while used > 2 * room and len(files) > 1:  # earlier releases kept thousands
        newest_first = files[::-1]
        files = sorted(newest_first[0::2])
        for file in newest_first[1::2]:
            used -= file.path.stat().st_size
            file.path.unlink()
    while used > room and files:
        path = files.pop(_most_crowded(files)).path
        used -= path.stat().st_size
        path.unlink()


def packed(log: Path, offset: int, number: int | None, state: dict[str, Any]) -> bytes:
    whole = {"tail": _tail(log, offset), "number": number, "node": state}
    return zlib.compress(json.dumps(whole, separators=(",", ":")).encode(), 1)


def write(folder: Path, offset: int, t: float, data: bytes) -> Path:
    path = folder / f"{EDITION}-{offset}-{int(t) + 1}.z"
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=open_private) as file:
        file.write(data)
    return path


def save(log: Path, offset: int, number: int | None, frozen: str, redact: Redactor) -> None:
    """The log must have been written as far as `offset`. If there is no room, nothing is saved."""
    state = redact.everything_in(json.loads(frozen))
    with contextlib.suppress(OSError):
        data = packed(log, offset, number, state)
        folder = _folder_to_save_in(log)
        room = Budget.of(free_bytes(folder), len(event_logs(log.parent))).checkpoints
        if len(data) <= room:
            _make_room(folder, room - len(data))
            write(folder, offset, state["t"], data)


def _folder_of_part(part: Part) -> Path:
    return part.path.with_suffix(".checkpoint")


def remove_of_part(part: Part) -> None:
    shutil.rmtree(_folder_of_part(part), ignore_errors=True)


def save_of_part(part: Part, offset: int, number: int, frozen: str, redact: Redactor) -> None:
    """A recent part keeps only its newest state. It is for a viewer who joins a session that is still running."""
    state = redact.everything_in(json.loads(frozen))
    remove_of_part(part)
    with contextlib.suppress(OSError):
        folder = _folder_of_part(part)
        folder.mkdir(mode=0o700)
        write(folder, offset, state["t"], packed(part.path, offset, number, state))


def _in_todays_form(stored: dict[str, Any], edition: str) -> dict[str, Any]:
    if edition == EDITION:
        return stored
    if edition == _FIRST_EDITION:
        stored["charts"] = stored.pop("lanes")
        for trial in stored["trials"]:
            trial["sample_faults"] = trial.pop("hazards")
    return {"tail": b"}\n".hex(), "number": None, "node": stored}


def _read(log: Path, file: _File, redact: Redactor) -> Checkpoint:
    unpacker = zlib.decompressobj()
    text = unpacker.decompress(file.path.read_bytes(), _MOST_BYTES)
    if not unpacker.eof:
        raise ValueError("its checksum was not reached")
    whole = _in_todays_form(json.loads(text), file.edition)
    if not _tail(log, file.offset).endswith(whole["tail"]):
        raise ValueError("the log has changed")
    node = thaw(whole["node"], redact)
    if file.edition != EDITION:
        losses.note_old_notices(node)
    was_damaged = any(gap.cause == "damage" for gap in node.gaps)
    if was_damaged and log.stat().st_mtime > file.path.stat().st_mtime:
        raise ValueError("the log may have been restored")
    return Checkpoint(file.offset, msgspec.convert(whole["number"], int | None), node)


def _last_readable(log: Path, files: Iterable[_File], until: float, redact: Redactor) -> Checkpoint | None:
    for file in sorted(files, reverse=True):
        if file.edition in _READABLE and file.t <= until and file.path.is_file():
            with contextlib.suppress(OSError, zlib.error, RecursionError, *fold.MALFORMED):
                return _read(log, file, redact)
    return None


def load(log: Path, until: float, offsets: range, redact: Redactor) -> Checkpoint | None:
    """The last state before the time `until` that reaches one of these offsets."""
    files = [*_files_in(beside(log, "checkpoints", "")), *_files_in(_cache_of(log))]
    return _last_readable(log, [file for file in files if file.offset in offsets], until, redact)


def load_from(folder: Path, source: Path, until: float, redact: Redactor) -> Checkpoint | None:
    """The last of that folder's states before the time `until`. Their offsets lie in `source`."""
    return _last_readable(source, _files_in(folder), until, redact)


def load_of_part(part: Part, until: float, redact: Redactor) -> Checkpoint | None:
    """Its offset is one in the part."""
    return load_from(_folder_of_part(part), part.path, until, redact)
