"""The job's side of the workers that dltui starts, which the code calls a *crew*."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from queue import Queue, SimpleQueue
from types import SimpleNamespace
from typing import Any, NamedTuple

from dltui.probe.live.channel import Outbox, pack
from dltui.probe.live.copies import Copies, Copy
from dltui.probe.live.crew_worker import NewEpoch, Task, Terms, work
from dltui.probe.live.judging import LEAST_PATIENCE_S
from dltui.probe.live.obstacles import Hang, Obstacle
from dltui.probe.live.snapshot import Snapshot
from dltui.probe.safety.forks import keep_in_forks
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.transport.connection import start_unseen_thread

_PATIENCE_IN_BATCHES = 20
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


class Pinning:
    """A second thread like the iterator's own, which copies batches to page-locked memory."""

    def __init__(self, iterator: Any) -> None:
        self._waiting: Queue[tuple[Slot | None, Any]] = Queue()
        self._done = threading.Event()
        thread = iterator._pin_memory_thread
        ours = {
            id(iterator._worker_result_queue): self._waiting,
            id(iterator._data_queue): SimpleNamespace(put=self._deliver),
            id(iterator._pin_memory_thread_done_event): self._done,
        }
        start_unseen_thread(partial(thread._target, *(ours.get(id(each), each) for each in thread._args)))

    @staticmethod
    def _deliver(message: tuple[Slot | None, Any], timeout: float | None = None) -> None:
        slot, batch = message
        if slot:
            slot.fill(batch)

    def fill(self, slot: Slot, batch: Any) -> None:
        self._waiting.put((slot, batch))

    def stop(self) -> None:
        self._done.set()
        self._waiting.put((None, None))


class _Asked(NamedTuple):
    copy: Copy
    slot: Slot


class _Receiver:
    """A thread that takes the batches in the order in which they were asked for."""

    def __init__(self, load_s: float, crowding: int, pinning: Pinning | None) -> None:
        self.asked: SimpleQueue[_Asked | None] = SimpleQueue()
        self._slowest_s = load_s * crowding
        self._pinning = pinning
        self._obstacle: Obstacle | None = None
        start_unseen_thread(self._run)

    def _run(self) -> None:
        while self._receive(self.asked.get()):
            pass
        if self._pinning:
            self._pinning.stop()

    def _receive(self, asked: _Asked | None) -> bool:
        if asked is None:
            return False
        try:
            if self._obstacle is None:
                self._take(asked)
        except Obstacle as obstacle:
            self._obstacle = type(obstacle)(obstacle.reason, obstacle.remedy)
        except Exception as error:
            self._obstacle = Obstacle(f"a worker's batch could not be received: {describe_error(error)}")
        if self._obstacle:
            asked.slot.fail(self._obstacle)
        return True

    def _take(self, asked: _Asked) -> None:
        patience_s = max(LEAST_PATIENCE_S, _PATIENCE_IN_BATCHES * self._slowest_s)
        _, (batch, seconds) = asked.copy.receive(patience_s)
        self._slowest_s = max(self._slowest_s, seconds)
        if self._pinning:
            self._pinning.fill(asked.slot, batch)
        else:
            asked.slot.fill(batch)


def _stop_threads(outbox: Outbox, receiver: _Receiver) -> None:
    outbox.close()
    receiver.asked.put(None)


class Crew:
    """It ends when it is dropped, so one that has been replaced stays until its last batch has been taken."""

    def __init__(self, terms: Terms, snapshot: Snapshot | None, make_pinning: Callable[[], Pinning | None]) -> None:
        """`snapshot` shows whether the job's dataset is still what the workers have."""
        self.terms, self.snapshot = terms, snapshot
        self._copies = Copies(terms.workers, partial(work, terms=terms), is_trial=False)
        crowding = math.ceil(terms.workers / len(os.sched_getaffinity(0)))
        self._outbox, self._receiver = Outbox(), _Receiver(terms.verdict.load_s, crowding, make_pinning())
        weakref.finalize(self, _stop_threads, self._outbox, self._receiver)

    def pids(self) -> list[int]:
        return [each.pid for each in self._copies.each if each.pid]

    def begin_epoch(self, base_seed: int | None) -> None:
        for copy in self._copies.each:
            self._outbox.put(copy.channel, pack(NewEpoch(base_seed)))

    def ask(self, position: int, indices: Any) -> Slot:
        """The workers take turns, as torch's do."""
        copy, slot = self._copies.each[position % self.terms.workers], Slot()
        self._outbox.put(copy.channel, pack(Task(position, indices)))
        self._receiver.asked.put(_Asked(copy, slot))
        return slot

    def dismiss(self, at_once: bool) -> None:
        """It returns when they have ended. The job is about to load the same samples, and may read what they write."""
        if at_once:
            self._copies.kill()
        self._copies.wait_until_ended()
