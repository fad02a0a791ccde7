"""Making text from outside (file names, output, command lines) safe to store and to show."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dltui.model.errors import UsageError

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

HIDDEN = "***"
_SECRET_WORD = r"(?:token|secret|password|passwd|credentials?|signature|(?:api|access|secret|private|wandb)[-_]?key)"
# The word ends the name, so that `max_tokens` and `tokenizer` are left alone.
_SECRET_NAME = re.compile(rf"(?i){_SECRET_WORD}$")
_SECRET_ASSIGNMENT = re.compile(rf"(?i)(--[\w-]*{_SECRET_WORD}[= ]|{_SECRET_WORD}=|\bBearer )([^\s&\"']+)")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+(?=@)")
_KNOWN_TOKEN = re.compile(r"\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|sk-[\w-]{20,}|AKIA[A-Z0-9]{16})")
_SHORTEST_SECRET = 8  # a shorter value, such as "true", would blank out ordinary text


def printable(text: str) -> str:
    """One line that cannot move the cursor, restyle the terminal or fail to encode."""
    if text.isascii() and text.isprintable():
        return text
    return _UNPRINTABLE.sub("?", _ESCAPE_SEQUENCE.sub("", text).expandtabs(4))


def decode_edited(data: bytes, name: object) -> str:
    """A file that people edit, whatever byte-order mark and line endings their editor gave it."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(f"{name}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def read_edited(file: Path, most_bytes: int) -> str:
    try:
        if file.stat().st_size > most_bytes:
            raise UsageError(f"{file} is larger than the limit of {most_bytes >> 20} MiB")
        return decode_edited(file.read_bytes(), file)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


class Redactor:
    """Hides credentials: by their shape, by the name they are given under, and those of the environment."""

    def __init__(self, command: Iterable[str] = (), environment: Mapping[str, str] = os.environ) -> None:
        values = {value for name, value in environment.items() if is_secret_name(name) or name.endswith("_KEY")}
        values.update(match[2] for match in _SECRET_ASSIGNMENT.finditer(" ".join(command)))
        self._values = sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        text = _SECRET_ASSIGNMENT.sub(rf"\1{HIDDEN}", text)
        return _KNOWN_TOKEN.sub(HIDDEN, _URL_PASSWORD.sub(rf"\1{HIDDEN}", text))
