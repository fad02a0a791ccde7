"""Drawing a picture in cells: two pixels to a half block, or one to a shade where colours are few."""

from __future__ import annotations

import base64
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from dltui.protocol.previews import NOT_FINITE, WHITE, Picture
from dltui.ui.batch.ink import Ink
from dltui.ui.drawing.lines import Line, Span

_NOT_FINITE_COLOUR = (255, 0, 255)
_LUMINANCE = (0.3, 0.59, 0.11)
_ALIKE = 10  # A colour this near to its neighbour's is not sent again, which saves much of the output.
_COLOURFUL = 40
_TINT = 85  # The bright variants are used, as plain blue can hardly be seen on black.
# Neighbours differ in brightness too, so that they stay apart as shades.
_CLASS_COLOURS = np.array(
    [
        (255, 225, 25),
        (0, 110, 220),
        (70, 220, 220),
        (210, 40, 60),
        (60, 190, 75),
        (120, 60, 200),
        (250, 190, 210),
        (150, 100, 40),
        (245, 140, 48),
        (0, 128, 128),
        (170, 255, 195),
    ]
)

Colours = NDArray[np.float64]
"""Height, width, and then red, green and blue."""


def _resized(values: Colours, height: int, width: int) -> Colours:
    """Each new pixel is the mean of those that it covers."""
    for axis, count in enumerate((height, width)):
        starts = np.arange(count) * values.shape[axis] // count
        covered = np.maximum(1, np.diff(starts, append=values.shape[axis]))
        values = np.add.reduceat(values, starts, axis) / np.expand_dims(covered, (1 - axis, 2))
    return values


def _colours(picture: Picture, has_classes: bool, height: int, width: int) -> tuple[Colours, NDArray[np.bool_]]:
    """The picture at this size, and where it is not finite."""
    pixels = np.frombuffer(base64.b64decode(picture["pixels"]), np.uint8).reshape(
        picture["height"], picture["width"], -1
    )
    if has_classes:  # The mean of two classes would look like a third.
        rows, columns = ((np.arange(new) * old // new) for new, old in zip((height, width), pixels.shape, strict=False))
        classes = pixels[np.ix_(rows, columns)].astype(int)
        colours = _CLASS_COLOURS[(classes[..., 0] - 1) % len(_CLASS_COLOURS)]
        return np.select([classes == 0, classes == WHITE], [0.0, 255.0], colours), np.zeros((height, width), bool)
    is_bad = _resized((pixels == NOT_FINITE).astype(float), height, width).max(axis=2) > 0
    colours = np.broadcast_to(_resized(pixels.astype(float) * (255 / WHITE), height, width), (height, width, 3))
    return np.where(is_bad[..., None], _NOT_FINITE_COLOUR, colours), is_bad


def _code(colour: list[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def _is_near(colour: list[int], other: list[int]) -> bool:
    return max(abs(colour[0] - other[0]), abs(colour[1] - other[1]), abs(colour[2] - other[2])) <= _ALIKE


def _spans(cells: list[tuple[str, str]]) -> Line:
    return [Span("".join(glyph for glyph, _ in run), role) for role, run in groupby(cells, lambda cell: cell[1])]


def _half_blocks(upper: list[list[int]], lower: list[list[int]]) -> Line:
    cells = []
    front, back = upper[0], lower[0]
    for top, bottom in zip(upper, lower, strict=True):
        if not _is_near(bottom, back):
            back = bottom
        if _is_near(top, back):
            glyph = " "
        else:
            glyph = "▀"
            if not _is_near(top, front):
                front = top
        cells.append((glyph, f"{_code(front)} on {_code(back)}"))
    return _spans(cells)


def _hue(colour: list[int]) -> str:
    """The nearest of the six colours that every terminal has, or the text's own for a grey."""
    low, high = min(colour), max(colour)
    if high - low < _COLOURFUL:
        return "text"
    return _code([255 if 2 * each > low + high else _TINT for each in colour])


def _shaded(colours: Colours, is_bad: NDArray[np.bool_], shades: str, has_colour: bool, stretches: bool) -> list[Line]:
    """Draws in shades. They are so few that they show a picture only if they are stretched over its own range."""
    light = colours @ _LUMINANCE
    low, high = 0.0, 255.0
    if stretches and not is_bad.all() and np.ptp(light[~is_bad]) > _ALIKE:
        low, high = light[~is_bad].min(), light[~is_bad].max()
    levels = np.rint((light - low) / (high - low) * (len(shades) - 1)).clip(0, len(shades) - 1).astype(int)
    lines = []
    for row_levels, row_colours, row_is_bad in zip(levels, colours.astype(int).tolist(), is_bad, strict=True):
        cells = []
        for level, colour, bad in zip(row_levels, row_colours, row_is_bad, strict=True):
            if bad:
                cells.append(("!", "bad bold"))
            else:
                cells.append((shades[level], _hue(colour) if has_colour else "text"))
        lines.append(_spans(cells))
    return lines


def drawn(picture: Picture, has_classes: bool, width: int, height: int, ink: Ink) -> list[Line]:
    if ink.shades:
        colours, is_bad = _colours(picture, has_classes, height, width)
        return _shaded(colours, is_bad, ink.shades, ink.has_colour, stretches=not has_classes)
    pixels = _colours(picture, has_classes, 2 * height, width)[0].clip(0, 255).round().astype(int).tolist()
    return [_half_blocks(pixels[y], pixels[y + 1]) for y in range(0, 2 * height, 2)]
