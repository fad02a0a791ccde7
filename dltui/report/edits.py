"""The edit that makes a change of settings last, as this user would type it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.frameworks.torch.spec import Torch
from dltui.model.text import sentence
from dltui.protocol.events import Spelling
from dltui.session.state import Trial

INDENT = "    "


def _typed(spelling: Spelling | None, value: Any) -> str | None:
    if spelling is None:
        return None
    if spelling["takes_value"]:
        return f"{spelling['before']}{value}"
    return spelling["before"].strip() if value is True else None


def _edits(settings: Mapping[str, Any], trial: Trial | None) -> dict[str, str]:
    """For each place, what to type there. A setting of unknown origin is given as the DataLoader's own argument."""
    spellings = trial.traits.get("spellings", {}) if trial else {}
    typed: dict[str, list[str]] = {}
    arguments = []
    for name, value in settings.items():
        if text := _typed(spellings.get(name), value):
            typed.setdefault(spellings[name]["place"], []).append(text)
        else:
            arguments.append(f"{Torch.arguments[name]}={value}")
    edits = {}
    for place, texts in typed.items():
        separator = " " if texts[0].startswith("-") else ", "
        edits[place] = separator.join(texts)
    if arguments:
        made_at = trial.sites.get("made") if trial else None
        place = f"In your code, at {made_at}" if made_at else "In your code"
        edits["Where the loader is made" if edits else place] = f"{Torch.loader}(..., {', '.join(arguments)})"
    return edits


def _warning(remedy: str) -> str:
    return f"That edit is not safe by itself. {sentence(remedy)}"


def edit_lines(settings: Mapping[str, Any], trial: Trial | None, remedy: str = "") -> list[str]:
    """Each place, with what to type there indented below it. `remedy` is what the code needs besides."""
    lines = [line for place, text in _edits(settings, trial).items() for line in (f"{place}:", INDENT + text)]
    if lines and remedy:
        lines.append(_warning(remedy))
    return lines


def edit_sentence(settings: Mapping[str, Any], trial: Trial | None, remedy: str = "") -> str:
    """The same in one line, to follow a refusal."""
    edits = [f"`{text}` {place[0].lower()}{place[1:]}" for place, text in _edits(settings, trial).items()]
    text = f"For the next run, set {' and '.join(edits)}."
    return f"{text} {_warning(remedy)}" if remedy else text
