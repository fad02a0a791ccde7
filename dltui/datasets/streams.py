"""What streamed datasets share: a worker's part of the data, and the shuffle buffer."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch.utils.data import get_worker_info

T = TypeVar("T")


class Turn(NamedTuple):
    """A worker's share of a piece: every so many of its parts. Workers share pieces if there are too few."""

    first: int
    every: int

    def has(self, number: int) -> bool:
        return number % self.every == self.first


def own_pieces(pieces: Sequence[T], shuffler: random.Random | None) -> list[tuple[T, Turn]]:
    info = get_worker_info()
    count = len(pieces)
    worker, workers = 0, 1
    if info:
        worker, workers = info.id, info.num_workers
    if count >= workers:
        own = [(piece, Turn(0, 1)) for piece in pieces[worker::workers]]
    else:
        own = [(pieces[worker % count], Turn(worker // count, len(range(worker % count, workers, count))))]
    if shuffler:
        shuffler.shuffle(own)
    return own


def new_shuffler(buffer_size: int) -> random.Random | None:
    """For one epoch of one worker. A buffer of 1 keeps the order."""
    if buffer_size > 1:
        return random.Random(int(torch.randint(2**62, ())))
    return None


def shuffled(items: Iterable[T], buffer_size: int, shuffler: random.Random | None) -> Iterator[T]:
    held: list[T] = []
    for item in items:
        if shuffler is None:
            yield item
        elif len(held) < buffer_size:
            held.append(item)
        else:
            at = int(shuffler.random() * buffer_size)
            yield held[at]
            held[at] = item
    if shuffler:
        shuffler.shuffle(held)
    yield from held
