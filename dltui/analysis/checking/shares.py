"""What each rank tells of its share of an epoch, so that the shares can be put together."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from typing import NamedTuple


class IndexSet(int):
    """Bit i stands for index i."""

    @classmethod
    def unpack(cls, text: str) -> IndexSet:
        return cls.from_bytes(zlib.decompress(base64.b64decode(text)), "little")

    @staticmethod
    def pack(bits: bytes) -> str:
        return base64.b64encode(zlib.compress(bits, 1)).decode()


def lowest(indices: int) -> int:
    return (indices & -indices).bit_length() - 1


class Epoch(NamedTuple):
    """The indices of one rank. The sets are packed."""

    size: int
    """Of the dataset."""
    total: int
    """With repeats."""
    widest_batch: int
    order: int
    """A checksum."""
    given: str
    sampled: int
    """How many a sampler that shards has chosen, before anything around it shards them again. Otherwise 0."""
    ever_given: str | None
    """In several epochs. It is None if later epochs still brought new indices."""
    set_aside: str
    """Those that another loader takes."""
    is_listed: bool
    """Whether a sampler holds a list of the very indices that it gives, or weights that rule out the others."""
    shards: int | None
    """Into how many parts the sampler says that it splits the dataset."""
    stored_at: list[int]
    """Where its first and last samples lie in the dataset of which it may be a subset."""
    sampled_at: Sequence[str | int] | None
    """The file and the line of a sampler of the user's own."""


class Stream(NamedTuple):
    """What one worker or rank has delivered, in order."""

    samples: list[int | None]
    """A checksum of each sample. It is None where two samples might be equal by chance."""
    fields: dict[str, list[int]]
    """The checksums of the first samples, for each field whose course no other stream would follow by chance."""


class StreamLength(NamedTuple):
    delivered: int
    """In an epoch, by all of a rank's workers."""
    alone: int
    """When it is iterated without workers."""
    workers: int


class Share(NamedTuple):
    epoch: Epoch | None
    why_no_epoch: str
    dataset: list[int] | None
    """Checksums of a few fixed indices, which tell whether ranks hold the same data."""
    stream: Stream
    stream_length: StreamLength | None
    copies_of_the_model: int
    """Across how many ranks gradients are averaged, if that was seen."""

    @classmethod
    def unpack(cls, values: list) -> Share:
        share = cls(*values)
        return share._replace(
            epoch=share.epoch and Epoch(*share.epoch),
            stream=Stream(*share.stream),
            stream_length=share.stream_length and StreamLength(*share.stream_length),
        )
