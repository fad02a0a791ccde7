"""The edit that makes a change of settings last, as this user would type it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.spelling import AS_ARGUMENTS, typed_settings
from dltui.frameworks.torch.spec import Torch
from dltui.model.text import sentence
from dltui.session.state import Trial

_INDENT = "    "
_ANYWHERE = "In your code"


def _place_of_loader(trial: Trial | None) -> str:
    if trial and (made_at := trial.sites.get("made")):
        return f"{_ANYWHERE}, at {made_at}"
    return _ANYWHERE


def _edits(settings: Mapping[str, Any], trial: Trial | None) -> dict[str, str]:
    """For each place, what to type there. A setting of unknown origin is given as the DataLoader's own argument."""
    edits = typed_settings(settings, trial)
    if arguments := edits.pop(AS_ARGUMENTS, ""):
        place = "Where the loader is made" if edits else _place_of_loader(trial)
        edits[place] = f"{Torch.loader}(..., {arguments})"
    return edits


def _warning(remedy: str) -> str:
    return f"That edit is not safe by itself. {sentence(remedy)}"


def edit_lines(
    settings: Mapping[str, Any], trial: Trial | None, remedy: str = "", other_code: Sequence[str] = ()
) -> list[str]:
    """Each place, with what to type there indented below it.

    `remedy` is what the code needs besides. `other_code` has the edits that are not to a loader's settings.
    """
    edits = {place: [text] for place, text in _edits(settings, trial).items()}
    if other_code:
        edits.setdefault(_ANYWHERE, []).extend(other_code)
    lines = []
    for place, texts in edits.items():
        lines.append(f"{place}:")
        lines += [_INDENT + text for text in texts]
    if lines and remedy:
        lines.append(_warning(remedy))
    return lines


def edit_sentence(settings: Mapping[str, Any], trial: Trial | None, remedy: str = "") -> str:
    """The same in one line, to follow a refusal."""
    edits = [f"`{text}` {place[0].lower()}{place[1:]}" for place, text in _edits(settings, trial).items()]
    if not edits:
        return ""
    text = f"For the next run, set {' and '.join(edits)}."
    if remedy:
        text += f" {_warning(remedy)}"
    return text
