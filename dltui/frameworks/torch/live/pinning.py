"""Copying the batches of dltui's workers to page-locked memory, where the job's own thread did that for its workers."""

from __future__ import annotations

import threading
from queue import Queue
from types import SimpleNamespace
from typing import Any

from dltui.frameworks.torch.live.slot import Slot
from dltui.probe.safety.threads import start_unseen_thread

STOPPING_S = 2.0


def _deliver(message: tuple[Slot | None, Any], timeout: float | None = None) -> None:
    slot, batch = message
    if slot:
        slot.fill(batch)


class Pinning:
    """It runs what the iterator's own thread runs, for the same device, between other queues."""

    def __init__(self, iterator: Any) -> None:
        self._waiting: Queue[tuple[Slot | None, Any]] = Queue()
        self._is_to_stop, self._has_ended = threading.Event(), threading.Event()
        ours = {
            id(iterator._worker_result_queue): self._waiting,
            id(iterator._data_queue): SimpleNamespace(put=_deliver),
            id(iterator._pin_memory_thread_done_event): self._is_to_stop,
        }
        self._loop = iterator._pin_memory_thread._target
        self._arguments = [ours.get(id(each), each) for each in iterator._pin_memory_thread._args]
        start_unseen_thread(self._run)

    def _run(self) -> None:
        self._loop(*self._arguments)
        self._has_ended.set()

    def fill(self, slot: Slot, batch: Any) -> None:
        self._waiting.put((slot, batch))

    def stop(self) -> None:
        self._is_to_stop.set()
        self._waiting.put((None, None))
        self._has_ended.wait(STOPPING_S)
