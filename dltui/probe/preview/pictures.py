"""Small pictures and waveforms. A row gets one by its shape alone, so neither says what the values mean."""

from __future__ import annotations

import math
from binascii import b2a_base64
from typing import Any, NamedTuple

from dltui.probe.preview.arrays import Array, numpy
from dltui.protocol.previews import NOT_FINITE, WHITE, Picture, Range, Wave

_LEAST_SIDE = 8
_MOST_FRAMES = 4
_MOST_CLASSES = 24
_WIDEST = 4  # A wider picture is drawn squeezed.
_LEAST_WAVE = 256
_WAVE_POINTS = 160
_VALUES_OF_A_POINT = 1024


class Plane(NamedTuple):
    place: str
    values: Any
    """A view, with the axes height, width and colour."""


def _evenly(length: int, most: int) -> Any:
    """The middles of equal stretches."""
    count = max(1, min(length, most))
    return (numpy().arange(count) * 2 + 1) * length // (2 * count)


def planes_of(row: Any) -> list[Plane]:
    """The picture in a row, or a few of its frames or slices. There are none if no two axes could be a picture's."""
    np, shape = numpy(), row.shape
    is_colour_last = len(shape) > 2 and shape[-1] in (1, 3, 4)
    sides = shape[-3:-1] if is_colour_last else shape[-2:]
    if len(sides) < 2 or min(sides) < _LEAST_SIDE or not row.size:
        return []
    if not is_colour_last:
        colour = next((axis for axis in reversed(range(len(shape) - 2)) if shape[axis] in (1, 3)), None)
        row = row[..., None] if colour is None else np.moveaxis(row, colour, -1)
    row = row[..., :3]
    leading = row.shape[:-3]
    if math.prod(leading) == 1:
        return [Plane("", row[(0,) * len(leading)])]
    longest = leading.index(max(leading))
    planes = []
    for frame in _evenly(leading[longest], _MOST_FRAMES).tolist():
        index = [0] * len(leading)
        index[longest] = frame
        planes.append(Plane("slice " + ",".join(map(str, index)), row[tuple(index)]))
    return planes


def shrunk(array: Array, plane: Plane, most_height: int, most_values: int) -> Any:
    """A copy of evenly spread pixels."""
    height, width, colours = plane.values.shape
    aspect = min(max(width / height, 1 / _WIDEST), _WIDEST)
    rows = min(most_height, math.isqrt(int(most_values / colours / aspect)))
    chosen = numpy().ix_(_evenly(height, rows), _evenly(width, round(rows * aspect)))
    return array.numbers(plane.values[chosen])


class Shading(NamedTuple):
    """How values become pixels. A field has one for all of its rows, so that they can be compared."""

    black: float = 0
    white: float = 1
    has_classes: bool = False

    def __str__(self) -> str:
        if self.has_classes:
            return "a colour for each value"
        return f"black is {self.black:.3g}, white is {self.white:.3g}"


def shading_of(thumbnails: list[Any], found: Range | None) -> Shading:
    """The usual scales are kept where the values fit them, so that a dark picture looks dark."""
    np = numpy()
    if all(each.dtype.kind != "f" and each.shape[-1] == 1 for each in thumbnails):
        distinct: set[int] = set()
        for each in thumbnails:
            distinct.update(each.ravel().tolist())
        if len(distinct) <= _MOST_CLASSES:
            return Shading(has_classes=True)
    if found is None or found["low"] is None or found["high"] is None:
        return Shading()
    if all(each.dtype == np.uint8 for each in thumbnails):
        return Shading(0, 255)
    if found["low"] >= 0 and found["high"] <= 1:
        return Shading(0, 1)
    return Shading(found["low"], found["high"])


def picture_of(plane: Plane, thumbnail: Any, shading: Shading) -> Picture:
    np = numpy()
    values = thumbnail.astype("float64")
    if shading.has_classes:
        pixels = np.where((values >= 0) & (values < WHITE), values, WHITE)
    else:
        shares = (values - shading.black) / ((shading.white - shading.black) or 1)
        pixels = np.where(np.isfinite(values), np.rint(shares.clip(0, 1) * WHITE), NOT_FINITE)
    return Picture(
        place=plane.place,
        aspect=min(max(plane.values.shape[1] / plane.values.shape[0], 1 / _WIDEST), _WIDEST),
        height=thumbnail.shape[0],
        width=thumbnail.shape[1],
        pixels=b2a_base64(pixels.astype("uint8").tobytes(), newline=False).decode(),
    )


def wave_of(array: Array, row: Any) -> Wave | None:
    """For a row with one long axis. Of several channels it shows the first."""
    if not row.ndim or not row.size or max(row.shape) < _LEAST_WAVE or row.size >= _LEAST_SIDE * max(row.shape):
        return None
    if "float" not in array.dtype and array.dtype != "int16":
        return None
    index: list[int | slice] = [0] * row.ndim
    index[row.shape.index(max(row.shape))] = slice(None)
    line = row[tuple(index)]
    # Of a very long row, the start of each stretch stands for it. Every nth value could miss a tone altogether.
    np = numpy()
    starts = np.arange(_WAVE_POINTS) * len(line) // _WAVE_POINTS
    length = min(len(line) // _WAVE_POINTS, _VALUES_OF_A_POINT)
    stretches = array.numbers(np.lib.stride_tricks.sliding_window_view(line, length)[starts])
    return Wave(
        place="line 0" if row.size > len(line) else "",
        lows=stretches.min(axis=1).tolist(),
        highs=stretches.max(axis=1).tolist(),
    )
