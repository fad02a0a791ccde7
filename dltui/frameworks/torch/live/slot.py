"""Handing a batch from the thread that receives it to the job's."""

from __future__ import annotations

import threading
from typing import Any

from dltui.frameworks.obstacles import Hang, Obstacle
from dltui.probe.safety.forks import keep_in_forks

_LONGEST_WAIT_S = 300  # That is half of the time after which other ranks give up on this one.


class Slot:
    """The place for one batch that has been asked for."""

    def __init__(self) -> None:
        self._done = threading.Event()
        self._batch: list[Any] = []
        self._obstacle: Obstacle | None = None
        keep_in_forks(self._batch, owner=self)  # It may be pinned.

    @property
    def is_done(self) -> bool:
        return self._done.is_set()

    def fill(self, batch: Any) -> None:
        self._batch.append(batch)
        self._done.set()

    def fail(self, obstacle: Obstacle) -> None:
        self._obstacle = obstacle
        self._done.set()

    def batch(self) -> Any:
        """The receiving thread notices a worker that hangs. This wait ends even if that thread hangs itself."""
        if not any(self._done.wait(1) for _ in range(_LONGEST_WAIT_S)):
            raise Hang(f"a batch did not arrive in {_LONGEST_WAIT_S} s")
        if self._obstacle:
            raise type(self._obstacle)(self._obstacle.reason, self._obstacle.remedy)
        return self._batch[0]
