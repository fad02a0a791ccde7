"""What the reader of a table format is given beside a path."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class ReadOptions(NamedTuple):
    encoding: str
    """The usual name of the text's encoding."""
    least_pieces: int
    """A file that can be read in parts is cut into at least so many, for several workers. With 0 it is one piece."""
    knobs: Mapping[str, Any]
    """All of the table's knobs, among them those that only this format has."""
