"""A small likeness of one batch. It goes from the probe through the engine's memory to a viewer, and is not stored."""

from __future__ import annotations

from typing import Literal, TypedDict

ROWS_AT_ONCE = 8
"""A preview holds so many rows of each field. A field's rows lie along its first axis, and are mostly its samples."""
WHITE = 254
NOT_FINITE = 255
"""The value of a pixel that stands for NaN or infinity."""


class Wish(TypedDict):
    """What the viewer has on its screen."""

    field: str | None
    first_row: int
    pixels: int
    """How high a picture can be drawn."""


class PreviewRequest(TypedDict):
    """From the engine to a probe. It is good for one batch, and lapses within seconds."""

    type: Literal["preview"]
    reporter: str
    wish: Wish


class Range(TypedDict):
    low: float | None
    high: float | None
    """Of the finite values. Both are None if there is none."""
    nans: int
    infinities: int
    first_bad_row: int | None
    is_sampled: bool
    """Whether only some of the values were read."""


class Picture(TypedDict):
    place: str
    """Which frame or slice of its row this is, if the row has several."""
    aspect: float
    """The original's width over its height."""
    height: int
    width: int
    pixels: str
    """In base 64, line by line, with one or three bytes to a pixel."""


RunKind = Literal["plain", "masked", "padding", "left_out"]


class Run(TypedDict):
    """A stretch of text whose tokens are treated alike."""

    kind: RunKind
    text: str
    count: int
    """Of its tokens, or of a string's characters."""


class TokenCounts(TypedDict):
    total: int
    masked: int | None
    padding: int | None
    """These are None where the batch does not tell."""


class Wave(TypedDict):
    place: str
    lows: list[float]
    highs: list[float]
    """The extremes of each equal stretch of the values."""


class Row(TypedDict, total=False):
    index: int | None
    """None if this is the whole field."""
    size: int
    numbers: list[float]
    """The first of its `size` values."""
    runs: list[Run]
    tokens: TokenCounts
    pictures: list[Picture]
    wave: Wave


class Field(TypedDict):
    name: str
    shape: list[int | None] | None
    """An axis is None where its length varies."""
    dtype: str
    bytes: int | None
    range: Range | None
    remark: str
    """What stands in the way of reading it, such as its device."""
    length: int
    """How many rows it has."""
    rows: list[Row]
    drawn_as: str
    """What was done to the values to make pictures or text of them."""
    has_classes: bool
    """Whether its pixels are numbers of classes, and not brightness."""


class Preview(TypedDict):
    type: Literal["preview"]
    taken: int
    next_at: int
    """The probe gives no other before this time, which keeps its work to a small share of the job's."""
    wish: Wish
    epoch: int
    call: int
    samples: int
    fields: list[Field]
    has_more_fields: bool
