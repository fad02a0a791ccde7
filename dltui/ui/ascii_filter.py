"""`--ascii`: a filter over everything that reaches the terminal."""

from __future__ import annotations

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_LIKENESS = {
    "+": "╭╮╰╯┌┐└┘├┤┬┴",
    "-": "─╌▔",
    "=": "━▅▆▓",
    "|": "│┃▎▊▌▐▏▕",
    ":": "┊░",
    "_": "▁▂",
    ".": "▃▄·",
    "#": "▇█▀",
    "<": "◂←«",
    ">": "▸→»",
    "^": "↑▲",
    "v": "↓▼▾",
    "*": "●◆",
    "%": "▒",
    "o": "○",
    "c": "□",
    "~": "…±",
    "u": "µ",
    "x": "×✗",
}
_TABLE = {ord(glyph): plain for plain, glyphs in _LIKENESS.items() for glyph in glyphs}
_TABLE |= dict.fromkeys(range(0x2800, 0x2900), "*") | {0x1F50E: "> "}


def to_ascii(text: str) -> str:
    """Replaces each glyph with an ASCII likeness that takes as many cells."""
    if text.isascii():
        return text
    return "".join(glyph if glyph.isascii() else "?" * cell_len(glyph) for glyph in text.translate(_TABLE))


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
