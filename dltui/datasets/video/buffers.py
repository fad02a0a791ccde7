"""Memory for frames. Fresh pages cost more than decoding does, so those of tensors that are gone are used again."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict
from typing import Any

import numpy as np

_WORTH_KEEPING = 128 << 10


class Buffers:
    """Keeps at most what one read has asked for."""

    def __init__(self) -> None:
        self._free: dict[int, list[Any]] = defaultdict(list)
        self._asked: dict[int, int] = defaultdict(int)
        self._most: dict[int, int] = {}

    def begin_read(self) -> None:
        self._asked.clear()
        if len(self._most) > 16:  # videos of many sizes
            self._most.clear()
            self._free.clear()

    def take(self, shape: tuple[int, ...], dtype: Any) -> Any:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _WORTH_KEEPING:
            return np.empty(shape, dtype)
        self._asked[size] += 1
        self._most[size] = max(self._most.get(size, 0), self._asked[size])
        memory: Any = self._free[size].pop() if self._free[size] else np.empty(size, np.uint8)
        # Every view and tensor made from this array keeps it alive, so its end is the end of all of them.
        lent = np.frombuffer(memoryview(memory), dtype)
        weakref.finalize(lent, self._give_back, memory).atexit = False
        return lent.reshape(shape)

    def _give_back(self, memory: Any) -> None:
        if len(self._free[memory.size]) < self._most.get(memory.size, 0):
            self._free[memory.size].append(memory)
