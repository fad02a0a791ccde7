"""A reentrant lock that an exception from a signal handler cannot leave held."""

from __future__ import annotations

import _thread
import sys
import threading
from operator import methodcaller
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info < (3, 14):
    RLock = threading.RLock
else:

    class RLock(_thread.RLock):
        """Python 3.14 runs handlers after a compiled `__enter__` and before the block that would release the lock.

        It runs none after an `__enter__` in Python. `__exit__` stays compiled, as one in Python could be cut short.
        """

        def __enter__(self) -> None:
            taken: list[bool] = []
            try:
                taken.extend(map(methodcaller("acquire"), [self]))  # No handler can run between these two calls.
            except BaseException:
                if taken:
                    self.release()
                raise
