"""A user's training command: as a profile's source names it, and whether running it again would train."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

PREFIX = "command:"
_INTERPRETER = re.compile(r"i?python[\d.]*")
_KERNEL = re.compile(r"ipykernel(_launcher)?(\.py)?")


class Command(NamedTuple):
    folder: str
    loader: str
    """Part of its name; empty for the training loader."""
    words: Sequence[str]

    @classmethod
    def here(cls, words: Sequence[str], loader: str | None) -> Command:
        return cls(os.getcwd(), loader or "", list(words))

    @classmethod
    def at(cls, location: str) -> Command | None:
        if not location.startswith(f"{PREFIX}["):
            return None
        return cls(*json.loads(location.removeprefix(PREFIX)))

    @property
    def location(self) -> str:
        return PREFIX + json.dumps(self)


def is_interactive(words: Sequence[str]) -> bool:
    """Whether the process gets its code from elsewhere, as a notebook's kernel or Python's prompt does."""
    names = [os.path.basename(word) for word in words]
    if not (names and _INTERPRETER.fullmatch(names[0])):
        return False
    operands = [name for name in names[1:] if name == "-" or not name.startswith("-")]
    if not operands:
        return not any(name.startswith(("-m", "-c")) for name in names)
    return operands[0] == "-" or operands == ["ipython"] or any(map(_KERNEL.fullmatch, operands[:2]))
