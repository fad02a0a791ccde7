"""From a theme's colours to the styles that Rich and Textual draw with."""

from __future__ import annotations

import functools

from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES
from textual.theme import Theme as TextualTheme

from dltui.ui.themes import Theme

_SOFTNESS = 0.6


@functools.lru_cache(4096)
def _pixel_style(role: str, background: str) -> Style:
    front, _, back = role.partition(" on ")
    return Style(color=front, bgcolor=back or background)


class Palette:
    def __init__(self, theme: Theme, colourless: bool = False) -> None:
        self.theme = theme
        self.colourless = colourless
        self.blends = not (colourless or theme.uses_terminal_colours)
        """Whether there are soft colours; without them, a shaded glyph says the same."""
        self._styles: dict[str, Style] = {}

    def style(self, role: str) -> Style:
        if role.startswith("#"):  # A picture's colours are its own, and too many to keep.
            return _pixel_style(role, self.theme.colors["background"])
        if role not in self._styles:
            self._styles[role] = self._build(role)
        return self._styles[role]

    def _colour(self, words: list[str]) -> str:
        colour = self.theme.colors[words[0]]
        if "soft" in words and self.blends:
            return Color.parse(colour).blend(Color.parse(self.theme.colors["background"]), _SOFTNESS).hex
        return colour

    def _build(self, role: str) -> Style:
        front, _, back = (part.split() for part in role.partition(" on "))
        bold = "bold" in front or None
        is_label = front[0] == "background"
        if self.colourless:
            return Style(bold=bold, dim=front[0] in ("muted", "border") or None, reverse=is_label or None)
        if not self.blends and is_label:
            return Style(color=self._colour(back), bold=bold, reverse=True)
        if not (back and self.blends):
            back = ["background"]
        behind = self._colour(back)
        colour = self._colour(front)
        return Style(color=colour, bgcolor=behind, bold=bold, dim=(front[0] == "muted" and colour == "default") or None)

    def for_textual(self, name: str) -> TextualTheme:
        """The theme for the stock widgets: dialogs and the command palette."""
        theme = self.theme
        colors = {role: own if own.startswith("#") else f"ansi_{own}" for role, own in theme.colors.items()}
        variables = {}
        if not self.blends:
            variables = BUILTIN_THEMES["ansi-dark" if theme.dark else "ansi-light"].variables
        return TextualTheme(
            name=name,
            primary=colors["accent"],
            secondary=colors["throughput"],
            accent=colors["accent"],
            warning=colors["warn"],
            error=colors["bad"],
            success=colors["good"],
            foreground=colors["text"],
            background=colors["background"],
            surface=colors["surface"],
            panel=colors["surface"],
            dark=theme.dark,
            ansi=not self.blends,
            variables=dict(variables),
        )
