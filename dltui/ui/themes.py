"""Themes: small TOML files of semantic colours. The user's folder overrides the bundled one."""

from __future__ import annotations

import json
import os
import re
import reprlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from dltui.model.errors import UsageError
from dltui.model.resources import bundled
from dltui.model.text import decode_text, read_at_most
from dltui.session.store import home

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEFAULT_THEME = "midnight"
ROLES = (
    *("background", "surface", "text", "muted", "border", "accent", "good", "warn", "bad"),
    *("throughput", "latency", "cpu", "memory", "queue"),
)
_TERMINAL_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_COLOUR = re.compile(rf"#[0-9a-f]{{6}}|default|(bright_)?({'|'.join(_TERMINAL_COLOURS)})")
_MOST_BYTES = 64 << 10
_MOST_DOTS = 100  # The parser's time and memory grow with the square of a dotted key's length.


@dataclass(frozen=True)
class Theme:
    name: str
    dark: bool
    colors: dict[str, str]
    file: Path

    @property
    def uses_terminal_colours(self) -> bool:
        return not all(colour.startswith("#") for colour in self.colors.values())


def user_folder() -> Path:
    if os.environ.get("DLTUI_HOME"):
        return home() / "themes"
    return user_config_path("dltui") / "themes"


def theme_files() -> dict[str, Path]:
    return {file.stem: file for folder in (bundled("themes"), user_folder()) for file in sorted(folder.glob("*.toml"))}


def _parsed(text: str, file: Path) -> dict[str, Any]:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if line.count(".") > _MOST_DOTS and not line.lstrip().startswith("#"):
            raise UsageError(f"{file}, line {number}: it has more than the limit of {_MOST_DOTS} dots")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{file} is nested too deeply; a theme has only `dark` and the table [colors]") from None
    except ValueError as error:
        reason, _, place = str(error).partition(" (at ")
        told = re.match(r"line (\d+)", place)
        number = int(told[1]) if told else len(text.rstrip().split("\n"))
        raise UsageError(
            f"{file}, line {number}: {reason} in {lines[number - 1][:60]!a}; "
            'write each line like dark = true, [colors] or accent = "#4fa3ff"'
        ) from None


def load_theme(file: Path) -> Theme:
    """Colours that the file leaves out come from the bundled dark or light theme."""
    data = read_at_most(file, _MOST_BYTES)
    # Stored themes may be in UTF-16, and a theme has no setting that could say so.
    text = re.sub(r"\r\n?", "\n", decode_text(data, file, json.detect_encoding(data)))
    content = _parsed(text, file)

    def refuse(key: str, reason: object) -> UsageError:
        lines = enumerate(text.split("\n"), 1)
        number = next((number for number, line in lines if re.match(rf"\W*(colors\.)?{re.escape(key)}\b", line)), 1)
        return UsageError(f"{file}, line {number}: {reason}")

    for key in content.keys() - {"dark", "colors"}:
        if key in ROLES:
            raise refuse(key, f"'{key}' belongs under [colors]")
        raise refuse(key, UsageError.unknown("key", key, ["dark", "colors"]))
    dark, colors = content.get("dark", True), content.get("colors", {})
    if not isinstance(dark, bool):
        raise refuse("dark", "dark must be true or false")
    if not isinstance(colors, dict):
        raise refuse("colors", "colors must be a table")
    for role, colour in colors.items():
        if role not in ROLES:
            raise refuse(role, UsageError.unknown("colour", role, ROLES))
        if not (isinstance(colour, str) and _COLOUR.fullmatch(colour.lower())):
            wanted = 'like "#4fa3ff" or a terminal colour like "bright_blue"'
            raise refuse(role, f"{role} must be {wanted}, not {reprlib.repr(colour)}")
    base: dict[str, str] = {}
    if len(colors) < len(ROLES):
        base_name = DEFAULT_THEME if dark else "light"
        base |= load_theme(bundled("themes") / f"{base_name}.toml").colors
    return Theme(file.stem, dark, base | {role: colour.lower() for role, colour in colors.items()}, file)


def choose_theme(name: str) -> Theme:
    if name.endswith(".toml"):
        return load_theme(Path(name).expanduser())
    files = theme_files()
    if name not in files:
        raise UsageError.unknown("theme", name, files)
    return load_theme(files[name])
