"""Not starting the job's own workers at a new epoch, unless they turn out to be needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.context import BaseContext
from time import monotonic
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.isolation import open_descriptors, point_at_nothing
from dltui.probe.safety.forks import sparing_garbage

_LONGEST_EPOCH_S = 60


class _Unstarted:
    """What torch's iterator holds in a worker's place."""

    def __init__(self, process: Any) -> None:
        self.process = process
        self.pid = os.getpid()  # It is no child, so torch's look at its workers passes over it.

    def is_alive(self) -> bool:
        return False

    def start(self, timeout: float | None = None) -> None:
        pass

    join = terminate = start


def _run_without(descriptors: set[int], target: Callable[..., None], *args: Any) -> None:
    point_at_nothing(descriptors)
    target(*args)


class RestingWorkers(BaseContext):
    """A multiprocessing context whose processes start only when they are woken."""

    def __init__(self, context: Any, must_catch_up: bool) -> None:
        self._context = context or sys.modules["torch.multiprocessing"]
        self._must_catch_up, self._began = must_catch_up, monotonic()
        self._inherited: set[tuple[int, int]] = set()
        self.has_workers = False
        self.missed: list[tuple[int, Any]] = []
        """The position and the indices of each batch that they have to load again, to reach the same random numbers."""

    def Queue(self, maxsize: int = 0) -> Any:
        return self._context.Queue(maxsize)

    def Event(self) -> Any:
        return self._context.Event()

    def Process(self, **options: Any) -> _Unstarted:
        self._inherited, self.has_workers = _open_files(), True  # By the last worker, every queue has been made.
        return _Unstarted(self._context.Process(**options))

    def note_missed(self, position: int, indices: Any) -> None:
        if self._must_catch_up:
            self.missed.append((position, indices))

    def check_catching_up(self) -> None:
        """Raises Obstacle before that could hold the job up for long. Keeping workers gains little in such an epoch."""
        if self._must_catch_up and monotonic() - self._began > _LONGEST_EPOCH_S:
            raise Obstacle(
                f"an epoch took over {_LONGEST_EPOCH_S} s, too long to keep workers that draw random numbers"
            )

    def wake(self, workers: list[Any]) -> None:
        """They let go of what the job has opened since the epoch began, such as a pipe that it waits to see closed."""
        for number, unstarted in enumerate(workers):
            process = unstarted.process
            if self._context.get_start_method() == "fork":
                later = {descriptor for descriptor, _ in _open_files() - self._inherited}
                process._target = partial(_run_without, later, process._target)
            process.daemon = True
            with sparing_garbage():
                process.start()
            workers[number] = process


def _open_files() -> set[tuple[int, int]]:
    """Each descriptor with its inode, since numbers are used again."""
    found = set()
    for descriptor in open_descriptors():
        try:
            found.add((descriptor, os.fstat(descriptor).st_ino))
        except OSError:  # Another thread has closed it.
            continue
    return found
