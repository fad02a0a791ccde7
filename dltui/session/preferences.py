"""What the dashboard remembers from one start to the next."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

from dltui.model.secrets import Redactor
from dltui.session.log import open_private
from dltui.session.store import home, make_private_folder

_FORMAT = 1
_RECENT_SOURCES = 12


def _load() -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        stored = json.loads((home() / "preferences.json").read_bytes())
        if isinstance(stored, dict):
            return stored
    return {}


def _store(**changes: Any) -> None:
    """Keys that this release does not know are kept. A home that cannot be written only loses the preference."""
    partial = home() / f"preferences.{os.getpid()}"
    with contextlib.suppress(OSError):
        make_private_folder(home())
        try:
            with open(partial, "w", opener=open_private) as file:
                json.dump({"format": _FORMAT, **_load(), **changes}, file, indent=1)
            partial.replace(home() / "preferences.json")
        finally:
            partial.unlink(missing_ok=True)


def theme() -> str | None:
    name = _load().get("theme")
    return name if isinstance(name, str) else None


def remember_theme(name: str) -> None:
    _store(theme=name)


def _without_secrets(sources: list[Any]) -> list[str]:
    """A source with a secret is left out whole, as it could not be opened with that secret hidden."""
    redact = Redactor(sys.argv)
    return [source for source in sources if isinstance(source, str) and redact(source) == source]


def recent_sources() -> list[str]:
    sources = _load().get("recent")
    if not isinstance(sources, list):
        return []
    return _without_secrets(sources)


def remember_source(source: str) -> None:
    sources = recent_sources()
    if sources[:1] != [source] and _without_secrets([source]):
        _store(recent=list(dict.fromkeys([source, *sources]))[:_RECENT_SOURCES])
