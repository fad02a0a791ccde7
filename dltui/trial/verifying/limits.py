"""When to stop reading. A baseline reads for a time, and every later run reads as much as the baseline did."""

from __future__ import annotations

import math
import time

_OVERTIME = 2.5


class Limit:
    def __init__(self, most: int, seconds: float = math.inf, least: int = 1, wanted: int = 0) -> None:
        """A reading ends at `most` batches, or else when its `seconds` are over and it has at least `least`.

        Until it has `wanted`, it gets some overtime.
        """
        self._most, self._least = most, least
        self._wanted, self._seconds = wanted, seconds
        self._began = time.perf_counter()

    def is_reached(self, count: int) -> bool:
        allowed_s = self._seconds if count >= self._wanted else _OVERTIME * self._seconds
        return count >= self._most or (count >= self._least and time.perf_counter() - self._began > allowed_s)
