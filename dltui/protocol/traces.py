"""Format 1: the parts of the event `events.Traced`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired


class DecodedImage(TypedDict):
    """The largest that PIL decoded for a sample."""

    width: int
    height: int
    can_draft: bool
    """It is a JPEG, and `draft` was not called on it."""
    opener: str
    """The module that opened it, or `user`."""
    shrink: float | None
    """How many times smaller PIL then made it, or a random part of it, in the direction in which that was least."""


class LoadingStep(TypedDict):
    """A line of the user's code or a call, over all traces. Its amounts are for one sample, and include inner steps."""

    name: str
    """Of the function, or of the line."""
    is_line: bool
    parent: int | None
    """The position of the step that it lies in."""
    share: float
    visits: float
    repeats: Literal["always", "few", "each visit", "no", "unknown"]
    """Whether its result is the same for every sample, is one of a few that samples share, or is each sample's own."""
    distinct: int | None
    """An estimate of how many results it has."""
    is_object: bool
    """Its result could not be read, and is an object that was made from the same arguments."""
    takes_bulk: bool
    """It works on the result of an earlier step."""
    drew: bool
    """It drew random numbers."""
    by_chance: NotRequired[bool | None]
    """Whether random numbers were drawn in it, or earlier in the same call. None if it was never examined."""
    result_bytes: float
    read: float
    decoded: float
    opens: float
    reopens: bool
    """Nearly every sample opens the same file here."""
    connections: float
    listings: NotRequired[float]
    """How often it lists a folder."""
    processes: NotRequired[float]
    """How many it starts."""
    chunk_bytes: NotRequired[float]
    """The bytes of the whole chunks that HDF5 or zarr unpacks."""
    numbers_in_lists: NotRequired[float]
    """How many numbers a line takes or gives in Python lists, at one visit."""
    table: tuple[str, int] | None
    """The name and length of a table that it goes through."""
    classes: list[str]
    """Its function's module, and the classes of the objects that it handles and that hold no plain data."""
    decodes_image: bool
    """It is PIL's decoding or resizing."""
    busiest: tuple[str, float] | None
    """A function that it calls very often, and how often."""


class TracedUnit(TypedDict):
    traces: int
    second_visits: int
    samples: NotRequired[float]
    """How many one trace handles."""
    delivered: float
    """The bytes of one sample. It is 0 if some part of it has no known size."""
    image: DecodedImage | None
    steps: list[LoadingStep]
    """In the order in which they run. The first is the whole."""
