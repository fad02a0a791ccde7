"""The fewest bytes that turn one screen into the next. Textual would send each changed line from its start."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from itertools import groupby

from rich.color import ColorSystem
from rich.segment import Segment
from rich.style import Style

from dltui.ui.drawing.lines import Line, Span, cells

_WORTH_A_JUMP = 4  # cells; moving the cursor costs about as much
Pen = tuple[str, str, str]
"""The terminal's codes for emphasis, the text's colour and its background."""


def _common_start(line: Line, other: Line) -> int:
    """How many spans both lines begin with."""
    return next((at for at, (a, b) in enumerate(zip(line, other, strict=False)) if a != b), min(len(line), len(other)))


def changed_parts(old: Line, new: Line) -> Iterator[tuple[int, Line]]:
    """Each stretch that differs, with its column. Both lines are equally wide."""
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    x = sum(cells(span.text) for span in new[:start])
    old = old[start : len(old) - end]
    new = new[start : len(new) - end]
    before, after = ([(glyph, span.role) for span in line for glyph in span.text] for line in (old, new))
    if any(not span.text.isascii() and any(cells(glyph) != 1 for glyph in set(span.text)) for span in (*old, *new)):
        yield x, new
        return
    stretches: list[list[int]] = []
    for at in [at for at, (a, b) in enumerate(zip(before, after, strict=True)) if a != b]:
        if stretches and at - stretches[-1][1] < _WORTH_A_JUMP:
            stretches[-1][1] = at + 1
        else:
            stretches.append([at, at + 1])
    for first, last in stretches:
        alike = groupby(after[first:last], key=lambda cell: cell[1])
        yield x + first, [Span("".join(glyph for glyph, _ in run), role) for role, run in alike]


@functools.lru_cache(256)
def _pen(style: Style | None, system: ColorSystem | None) -> Pen:
    if style is None or system is None:
        return "", "", ""
    emphasis = [code for code, is_on in (("1", style.bold), ("2", style.dim), ("7", style.reverse)) if is_on]
    front, back = (
        ";".join(colour.downgrade(system).get_ansi_codes(foreground=is_front)) if colour else ""
        for colour, is_front in ((style.color, True), (style.bgcolor, False))
    )
    return ";".join(emphasis), front, back


def _change_of_pen(old: Pen | None, new: Pen) -> str:
    if old == new:
        return ""
    if old is None or (old[0] and old[0] != new[0]) or any(a and not b for a, b in zip(old, new, strict=True)):
        codes = ["0", *new]
    else:
        codes = [b for a, b in zip(old, new, strict=True) if a != b]
    return f"\x1b[{';'.join(filter(None, codes))}m"


def escapes(
    parts: list[tuple[int, int, Line]], styled: Callable[[Line], list[Segment]], system: ColorSystem | None
) -> str:
    """The text that draws these stretches, each at its column and row of the terminal."""
    text, pen = [], None
    for x, y, line in parts:
        text.append(f"\x1b[{y + 1};{x + 1}H")
        for segment in styled(line):
            wanted = _pen(segment.style, system)
            text += _change_of_pen(pen, wanted), segment.text
            pen = wanted
    return "".join([*text, "\x1b[0m"])
