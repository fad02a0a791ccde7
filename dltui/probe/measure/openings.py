"""Checksums of how each epoch begins. They show an order that repeats, and ranks that load the same data."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from operator import gt, lt
from typing import Any

from dltui.probe.measure.batches import leaves_of
from dltui.probe.safety.inspecting import is_exactly, numbers_in
from dltui.protocol.events import Opening

_ENOUGH_INDICES = 32
_MOST_BATCHES = 16
_BATCHES_READ = 2
_VALUES_OF_A_FIELD = 61  # a prime, so that they do not all come from one column
_VARIED = 8
_SHUFFLED_TURNS = 0.25


def _checksum(values: Sequence[Any], least_different: int = _VARIED) -> int | None:
    if len(set(map(ascii, values))) >= least_different:
        return zlib.crc32(ascii(values).encode())
    return None


class EpochOpening:
    def __init__(self, epoch: int) -> None:
        self.paths: list[str] = []
        self._epoch, self._batches = epoch, 0
        self._indices: list[int] = []
        self._values: list[Any] = []

    @property
    def is_complete(self) -> bool:
        return self._batches >= (_BATCHES_READ if len(self._indices) >= _ENOUGH_INDICES else _MOST_BATCHES)

    def add(self, batch: Any, indices: Sequence[int] | None) -> None:
        self._batches += 1
        self._indices += indices or ()
        if self._batches <= _BATCHES_READ or len(self._values) < _VALUES_OF_A_FIELD:
            for _, leaf in leaves_of(batch):
                self._values += (
                    [leaf] if is_exactly(leaf, int, float, str) else numbers_in(leaf, _VALUES_OF_A_FIELD) or ()
                )

    def event(self) -> Opening:
        indices, order = self._indices, _checksum(self._indices)
        turns = min(sum(map(compare, indices, indices[1:])) for compare in (lt, gt))
        return {
            "type": "opening",
            "epoch": self._epoch,
            "order": order,
            "shuffled": None if order is None else turns >= _SHUFFLED_TURNS * len(indices),
            "contents": _checksum(self._values),
            "paths": _checksum(self.paths, 1),
        }
