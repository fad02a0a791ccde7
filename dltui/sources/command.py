"""A training command as a source: its own loader is what is measured."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

from dltui.workloads.contract import Kind

PREFIX = "command:"
KIND = Kind("command", "dltui.trial.command", lambda source: source.startswith(f"{PREFIX}["), declares_later=True)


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
        if not KIND.claims(location):
            return None
        return cls(*json.loads(location.removeprefix(PREFIX)))

    @property
    def location(self) -> str:
        return PREFIX + json.dumps(self)
