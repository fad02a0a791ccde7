"""When to stop reading. A baseline reads for a time, and every later run reads as much as the baseline did."""

from __future__ import annotations

import math
import time


class Limit:
    def __init__(self, most: int, seconds: float = math.inf, least: int = 1) -> None:
        self._most, self._least = most, least
        self._deadline = time.perf_counter() + seconds

    def is_reached(self, count: int) -> bool:
        return count >= self._most or (count >= self._least and time.perf_counter() > self._deadline)
