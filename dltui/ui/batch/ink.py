"""What a terminal can draw pictures with."""

from __future__ import annotations

from typing import NamedTuple

from dltui.ui.shell import Shell

BLOCK_SHADES, ASCII_SHADES = " ░▒▓█", " .:-=+*#%@"


class Ink(NamedTuple):
    shades: str | None
    """From dark to light. None if there are the colours for half blocks."""
    has_colour: bool


def ink_of(shell: Shell) -> Ink:
    system = shell.console.color_system
    has_colour = bool(system) and not shell.palette.colourless
    if has_colour and system in ("truecolor", "256") and not shell.ascii_only:
        return Ink(None, has_colour)
    shades = ASCII_SHADES if shell.ascii_only else BLOCK_SHADES
    return Ink(shades if shell.palette.theme.dark else shades[::-1], has_colour)
