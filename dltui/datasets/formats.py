"""How a kind declares the files that it reads. Standard library only: source detection runs it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

TEXT = "text"
"""The name of the format of plain text, which lies beside all kinds of data and so has rules of its own."""


@dataclass(frozen=True)
class Format:
    """A file format, known by its suffixes."""

    name: str
    suffixes: Iterable[str]
    """Such as `("tar", "tar.gz")`. Their case and a leading dot do not matter."""
    may_be_labels: bool = False
    """Such files often only describe the images, videos or sound beside them, and are then not the dataset."""

    def __post_init__(self) -> None:
        suffixes = self.suffixes
        if isinstance(suffixes, str):
            suffixes = [suffixes]
        object.__setattr__(self, "suffixes", frozenset(suffix.lower().lstrip(".") for suffix in suffixes))


def also_compressed(*suffixes: str) -> list[str]:
    return [suffix + packing for suffix in suffixes for packing in ("", ".gz", ".zst")]


def suffixes_of(formats: Iterable[Format]) -> frozenset[str]:
    return frozenset(suffix for form in formats for suffix in form.suffixes)
