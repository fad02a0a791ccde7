"""Asking the job's own workers further ahead than its iterator would, for a change of prefetch alone."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

from dltui.frameworks.torch.live.slot import Slot


class OwnWorkers:
    """Negative numbers tell its tasks from the iterator's."""

    def __init__(self, queues: list[Any], is_stateful: bool) -> None:
        self._queues, self._is_stateful = queues, is_stateful
        self._numbers = itertools.count(-1, -1)
        self._slots: weakref.WeakValueDictionary[int, Slot] = weakref.WeakValueDictionary()

    def ask(self, position: int, indices: Any) -> Slot:
        number, slot = next(self._numbers), Slot()
        self._slots[number] = slot
        task = (indices, False) if self._is_stateful else indices
        self._queues[position % len(self._queues)].put((number, task))
        return slot

    def owes(self, slot: Slot) -> bool:
        return not slot.is_done and slot in self._slots.values()

    def take(self, number: int, batch: Any) -> None:
        if slot := self._slots.get(number):
            slot.fill(batch)

    def dismiss(self, at_once: bool) -> None:
        pass
