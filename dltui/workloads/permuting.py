"""Shuffling any number of indices in constant memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch

_AT_ONCE = 4096
_ROUNDS = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class PermutedSampler:
    """A Feistel network orders the numbers below a power of four, and those past the end are left out."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        bits = max(1, ((self._length - 1).bit_length() + 1) // 2)  # Each half of a number has so many.
        keys = torch.randint(2**62, (_ROUNDS,)).tolist()
        half = np.uint64(bits)
        mask = np.uint64((1 << bits) - 1)
        whole = 1 << 2 * bits
        for start in range(0, whole, _AT_ONCE):
            numbers = np.arange(start, min(start + _AT_ONCE, whole), dtype=np.uint64)
            left, right = numbers >> half, numbers & mask
            for key in keys:
                mixed = (right + np.uint64(key)) * _MIXER
                left, right = right, left ^ (((mixed ^ (mixed >> np.uint64(29))) * _MIXER >> np.uint64(32)) & mask)
            numbers = left << half | right
            yield from numbers[numbers < self._length].tolist()
