"""Where `--json PATH` writes. It replaces a result of dltui's own, and never another file."""

from __future__ import annotations

import json
import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO, TextIO

from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.secrets import Redactor

# Beside `format`, every release has written these fields in a summary, a comparison, a prediction and a verification.
_RESULTS = (
    {"session", "machine", "trials"},
    {"ratio", "verdict", "a", "b"},
    {"samples_per_s", "gain", "withheld"},
    {"session", "result", "differences"},
)
_LISTS = ({"sessions"}, {"jobs"}, {"problems"})
_HEAD_BYTES, _MOST_BYTES = 1 << 16, 256 << 20


def _is_own(file: BinaryIO) -> bool:
    """It may be a huge dataset, so it is read whole only if it begins like a result."""
    head = file.read(_HEAD_BYTES)
    if not head.lstrip().startswith(b"{") or b'"format"' not in head:
        return False
    try:
        result = json.loads(head + file.read(_MOST_BYTES))
    except (ValueError, RecursionError):
        return False
    fields = result.keys() - {"format"}
    return type(result.get("format")) is int and (fields in _LISTS or any(each <= fields for each in _RESULTS))


def _refuse_another_file(path: str, file: BinaryIO) -> None:
    found = os.fstat(file.fileno())
    if not stat.S_ISREG(found.st_mode) or (found.st_size and not _is_own(file)):
        raise UsageError(
            f"--json would replace {path}, which is no result of dltui's; choose another path, or remove it"
        )


def _own_stream(path: str) -> TextIO | None:
    """`/dev/stdout` may lead to a log, which opening it anew would empty."""
    if path == "-":
        return sys.stdout
    for number, stream in ((1, sys.stdout), (2, sys.stderr)):
        if os.path.exists(path) and os.path.exists(f"/dev/fd/{number}") and os.path.samefile(path, f"/dev/fd/{number}"):
            return stream
    return None


def _holds_nothing(target: Path) -> bool:
    return target.is_fifo() or target.is_char_device()


def check_json(path: str | None) -> None:
    """Refuse a path before any time is spent on measuring."""
    if path is None or _own_stream(path):
        return
    target = Path(path)
    with os_errors_as_usage(f"cannot write {path}"):
        try:
            target.stat()
        except FileNotFoundError:
            is_writable = os.access(target.resolve().parent, os.W_OK)
        else:
            is_writable = not target.is_dir() and os.access(target, os.W_OK)
        if not is_writable:
            raise UsageError(f"cannot write '{path}'")
        if target.exists() and not _holds_nothing(target):
            with target.open("rb") as file:
                _refuse_another_file(path, file)


def write_json(path: str | None, result: object) -> None:
    if path is None:
        return
    text = json.dumps(Redactor(sys.argv).everything_in(result), indent=2) + "\n"
    if stream := _own_stream(path):
        stream.write(text)
        stream.flush()
        return
    with os_errors_as_usage(f"cannot write {path}"):
        if _holds_nothing(Path(path)):
            Path(path).write_text(text)
        else:
            _replace(path, text.encode())


def _replace(path: str, content: bytes) -> None:
    """The job may have made a file there meanwhile, so the very file that gets written is checked again."""
    with open(path, "a+b", buffering=0) as file:
        file.seek(0)
        _refuse_another_file(path, file)
        file.truncate(0)
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(0)  # half a result would be taken for another's file the next time
            raise
