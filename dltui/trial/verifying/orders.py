"""An epoch's indices, read from the sampler alone. That covers the end of an epoch that is too long to load."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Iterator
from operator import lt
from typing import NamedTuple

from dltui.protocol.baselines import MOST_BATCHES, Order
from dltui.trial.held.seeding import number_from
from dltui.trial.verifying.limits import Limit

Indices = tuple[int, ...]
MOST_INDICES = 4_000_000


class SeenOrder(NamedTuple):
    order: Order
    head: list[Indices]
    """Its first batches."""
    spread: list[Indices]
    """The last batch, and then others from all over the epoch. Any first few of them are a fair choice."""


class _Spread:
    """A reservoir sample."""

    def __init__(self) -> None:
        self._random, self._seen = random.Random(0), 0
        self._kept: list[Indices] = []
        self._last: Indices | None = None

    def add(self, indices: Indices) -> None:
        earlier, self._last = self._last, indices
        if earlier is None:
            return
        self._seen += 1
        if len(self._kept) < MOST_BATCHES:
            self._kept.append(earlier)
        elif (place := self._random.randrange(self._seen)) < MOST_BATCHES:
            self._kept[place] = earlier

    def batches(self) -> list[Indices]:
        if self._last is None:
            return []
        return [self._last, *self._random.sample(self._kept, len(self._kept))]


def read_order(batches: Iterator[Indices], limit: Limit) -> SeenOrder:
    sequence, spread = hashlib.sha256(), _Spread()
    head: list[Indices] = []
    count = indices = members = rises = 0
    before: Indices = ()
    is_whole = True
    for batch in batches:
        count, indices = count + 1, indices + len(batch)
        sequence.update(repr(batch).encode())
        members += sum(map(hash, zip(batch)))  # The hash of a tuple mixes its number.
        joined = before[-1:] + batch
        rises += sum(map(lt, joined, joined[1:]))
        before = batch
        spread.add(batch)
        if count <= MOST_BATCHES:
            head.append(batch)
        if limit.is_reached(count) or indices >= MOST_INDICES:
            is_whole = False
            break
    first = head[0] if head else ()
    order = Order(
        batches=count,
        indices=indices,
        batch_size=len(first),
        is_whole=is_whole,
        head=number_from(first),
        sequence=number_from(sequence.digest()),
        members=members % 2**63,
        rising=rises / max(indices - 1, 1),
    )
    return SeenOrder(order, head, spread.batches())
