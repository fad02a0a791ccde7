"""Lines of spans, and arranging them in boxes."""

from __future__ import annotations

import functools
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from dltui.model.text import printable

_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:[mµn]?s|[KMG]iB)\b)")


class Span(NamedTuple):
    text: str
    role: str = "text"
    """A theme colour, then any of `soft`, `bold` and `on COLOUR`."""
    action: str = ""
    """What a click on it does."""


Line = list[Span]


def safe(text: object, role: str = "text", action: str = "") -> Span:
    """A span of text that came from outside."""
    return Span(printable(str(text)), role, action)


@functools.lru_cache(2048)
def cells(text: str) -> int:
    return cell_len(text)


def width_of(line: Line) -> int:
    return sum([cells(span.text) for span in line])


def shorten(text: str, width: int, keep_end: bool = False) -> str:
    if cells(text) <= width:
        return text
    if width < 1:
        return ""
    if keep_end:
        return "…" + set_cell_size(text[::-1], width - 1)[::-1]
    return set_cell_size(text, width - 1) + "…"


def fit(line: Line, width: int) -> Line:
    """Pads or cuts the line to exactly `width` cells."""
    spare = width - width_of(line)
    if spare == 0:
        return line
    if spare > 0:
        return [*line, Span(" " * spare)]
    fitted: Line = []
    for span in line:
        if cells(span.text) >= width:
            return [*fitted, span._replace(text=shorten(span.text + " ", width))]
        fitted.append(span)
        width -= cells(span.text)
    return fitted


def spread(left: Line, right: Line, width: int) -> Line:
    """Puts one part at each end of the line. The left one gives way."""
    if not right:
        return left
    return [*fit(left, max(0, width - width_of(right) - 1)), Span(" "), *right]


def first_fitting(width: int, *choices: Line) -> Line:
    return next((line for line in choices if width_of(line) <= width), choices[-1])


def joined(parts: Iterable[Line], width: int, gap: str = "  ") -> Line:
    """Joins as many of the parts as fit whole, in order. The first is always taken."""
    line: Line = []
    for part in parts:
        if not line:
            line = part
        elif part:
            longer = [*line, Span(gap, "muted"), *part]
            if width_of(longer) <= width:
                line = longer
    return line


def figure(label: str, value: str, role: str = "text bold") -> Line:
    return [Span(f"{label} ", "muted"), Span(value, role)]


def key_hint(key: str, word: str, action: str = "") -> Line:
    return [Span(key, "accent bold", action), Span(f" {word}", "muted", action)]


def clickable(line: Line, action: str) -> Line:
    return [Span(text, role, action) for text, role, _ in line]


def padded(lines: Sequence[Line], height: int) -> list[Line]:
    """Cuts the lines to `height`, or adds empty ones."""
    return [*lines[:height], *([] for _ in range(height - len(lines)))]


def more_below(count: int) -> str:
    """The note for a box that hides this many rows."""
    if count > 0:
        return f"↓ {count} more"
    return ""


def heading(text: str) -> list[Line]:
    return [[], [Span(text, "text bold")]]


@functools.lru_cache(64)
def _wrap(text: str, width: int) -> tuple[str, ...]:
    """A figure stays on the line of its unit."""
    bound = _BEFORE_A_UNIT.sub("\0", printable(text))
    return tuple(line.replace("\0", " ") for line in textwrap.wrap(bound, width, break_on_hyphens=False))


def wrapped(text: str, width: int, role: str = "text", indent: str = "") -> list[Line]:
    return [[Span(indent + part, role)] for part in _wrap(text, max(8, width - len(indent)))]


def box(title: str, body: Sequence[Line], width: int, height: int, note: str = "", focused: bool = False) -> list[Line]:
    """`body` has `width - 4` cells and `height - 2` rows. `note` stands in the lower edge."""
    edge, title_role = "border", "text bold"
    if focused:
        edge, title_role = "accent", "accent bold"
    name = shorten(f" {printable(title)} ", width - 2)
    if note:
        note = f" {shorten(printable(note), width - 6)} "
    left, right = Span("│ ", edge), Span(" │", edge)
    rows = padded(body, height - 2)
    return [
        [
            Span("╭", edge),
            Span(name, title_role),
            Span("─" * (width - 2 - cells(name)) + "╮", edge),
        ],
        *([left, *fit(row, width - 4), right] for row in rows),
        [Span("╰" + "─" * (width - 3 - cells(note)), edge), Span(note, "muted"), Span("─╯", edge)],
    ]


def with_top_note(boxed: list[Line], *notes: str) -> list[Line]:
    """Writes into a box's upper edge the first of these that fits there whole."""
    corner, title, edge = boxed[0]
    room = cells(edge.text) - 4
    note = next((each for each in notes if cells(each) <= room), "")
    if not note:
        return boxed
    spare = room - cells(note)
    top = [corner, title, Span("─" * spare, edge.role), Span(f" {note} ", "muted"), Span("─╮", edge.role)]
    return [top, *boxed[1:]]


def joined_words(parts: Iterable[str], width: int) -> str:
    """A box's note, made of as many of these as fit. Empty ones are left out."""
    line = joined(([safe(each)] for each in parts if each), width, " · ")
    return "".join(span.text for span in line)


def joined_below(upper: list[Line], lower: list[Line]) -> list[Line]:
    """Saves a row: the upper edge of the lower boxes stands for the lower edge of those above them."""
    shared = [span._replace(text=span.text.replace("╭", "├").replace("╮", "┤")) for span in lower[0]]
    return [*upper[:-1], shared, *lower[1:]]


def beside(*blocks: Sequence[Line]) -> list[Line]:
    return [[span for line in row for span in line] for row in zip(*blocks, strict=False)]


def shares(total: int, *weights: float) -> list[int]:
    """`total` split in proportion, with nothing left over."""
    edges = [round(total * sum(weights[:count]) / sum(weights)) for count in range(len(weights) + 1)]
    return [edges[at + 1] - edges[at] for at in range(len(weights))]
