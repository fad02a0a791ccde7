"""A loader's settings, as this user would type them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.frameworks.torch.spec import Torch
from dltui.protocol.events import Spelling
from dltui.session.state import Trial

AS_ARGUMENTS = ""
"""Stands for the place of the settings whose origin is unknown. They are given as the DataLoader's own arguments."""


def _typed(spelling: Spelling | None, value: Any) -> str | None:
    if spelling is None:
        return None
    if spelling["takes_value"]:
        return f"{spelling['before']}{value}"
    if value is True:
        return spelling["before"].strip()
    return None


def name_of_setting(setting: str, trial: Trial) -> str:
    """Such as `-j` or `dataloader_num_workers`."""
    if spelling := trial.traits.get("spellings", {}).get(setting):
        return spelling["before"].strip(" =")
    return trial.traits.get("arguments", Torch.arguments).get(setting, setting)


def typed_settings(settings: Mapping[str, Any], trial: Trial | None) -> dict[str, str]:
    """For each place, what to type there."""
    traits = trial.traits if trial else {}
    spellings = traits.get("spellings", {})
    typed: dict[str, list[str]] = {}
    for name, value in settings.items():
        if text := _typed(spellings.get(name), value):
            typed.setdefault(spellings[name]["place"], []).append(text)
        elif "arguments" not in traits:  # Another framework's loader may have no such setting.
            typed.setdefault(AS_ARGUMENTS, []).append(f"{Torch.arguments[name]}={value}")
    return {place: (" " if texts[0].startswith("-") else ", ").join(texts) for place, texts in typed.items()}
