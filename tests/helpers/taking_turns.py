"""A test that is marked `alone` has the cores to itself: pytest's other processes wait between two of their tests.

It is for a verdict that dltui rightly changes, or withholds, on a crowded machine. Such tests run first and in a row,
so that the others have to stop only once.
"""

import fcntl
import os
from pathlib import Path

import pytest

_TURNSTILE, _CORES = 0, 1  # Each is a byte of one file. No fork inherits such a lock.


def is_alone(item):
    return bool(item and item.get_closest_marker("alone"))


class TakingTurns:
    def __init__(self, folder):
        self._file = os.open(Path(folder, "turns"), os.O_RDWR | os.O_CREAT)
        self._keeps_the_cores = False

    def _lock(self, byte, kind):
        fcntl.lockf(self._file, kind, 1, byte)

    def pytest_collection_modifyitems(self, items):
        items.sort(key=lambda item: not is_alone(item))

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # The wait does not count towards the test's timeout.
    def pytest_runtest_protocol(self, item, nextitem):
        if not self._keeps_the_cores:
            self._lock(_TURNSTILE, fcntl.LOCK_EX)  # Nobody gets past one who waits for the cores to be free.
            self._lock(_CORES, fcntl.LOCK_EX if is_alone(item) else fcntl.LOCK_SH)
            self._lock(_TURNSTILE, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            self._keeps_the_cores = is_alone(item) and is_alone(nextitem)
            if not self._keeps_the_cores:
                self._lock(_CORES, fcntl.LOCK_UN)
