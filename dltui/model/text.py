"""Making text from outside (file names, output, command lines) safe to store and to show."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.units import size

BYTE_ORDER_MARK = "\ufeff"
SAVE_AS_UTF8 = "save the file as UTF-8"
GIVE_ENCODING = "give the file's encoding, as with --set text_encoding=cp1252 (Western), cp932 (Japanese) or utf-16"
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot move the cursor, restyle the terminal or fail to encode."""
    if text.isascii() and text.isprintable():
        return text
    return _UNPRINTABLE.sub("?", _ESCAPE_SEQUENCE.sub("", text).expandtabs(4))


def undecodable(error: UnicodeError, name: object, encoding: str, fix: str, lines_before: int = 0) -> UsageError:
    """The message for bytes that are not in this encoding. `lines_before` were read before those that failed."""
    if not isinstance(error, UnicodeDecodeError):
        return UsageError(f"{name}, line {lines_before + 1:,}: this is not {encoding} text ({error}); {fix}")
    line = lines_before + len(error.object[: error.start + 1].splitlines())
    return UsageError(f"{name}, line {line:,}: byte {error.object[error.start]:#04x} is not {encoding} text; {fix}")


def decode_text(data: bytes, name: object, encoding: str = "utf-8", fix: str = SAVE_AS_UTF8) -> str:
    try:
        return data.decode(encoding).removeprefix(BYTE_ORDER_MARK)
    except UnicodeError as error:
        raise undecodable(error, name, encoding, fix) from None


def read_at_most(file: Path, most_bytes: int) -> bytes:
    """A pipe or a device tells no size, and may never end, so only plain files are read."""
    with os_errors_as_usage(f"cannot read {file}"):
        found = file.stat()
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"cannot read {file}: it is not a plain file")
        if found.st_size > most_bytes:
            raise UsageError(f"{file} is larger than the limit of {size(most_bytes)}")
        with file.open("rb") as stream:
            return stream.read(most_bytes)


def script_of(command: Sequence[str]) -> str:
    """The name that a command is known by: its script's, its module's or its program's."""
    for word in command:
        if word.endswith((".py", ".sh")):
            return os.path.basename(word)
    for before, word in pairwise(command):
        if before == "-m":
            return os.path.basename(word)
    programs = [os.path.basename(word) for word in command[:2] if not word.startswith("-")]
    if not programs:
        return "job"
    if programs[0].startswith("python"):
        return programs[-1]
    return programs[0]


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
