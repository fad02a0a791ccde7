"""The job's side of the workers that dltui starts, which the code calls a *crew*."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.channel import Outbox, pack
from dltui.frameworks.torch.live.copies import Copies, Copy
from dltui.frameworks.torch.live.crew_worker import NewEpoch, Task, Terms, work
from dltui.frameworks.torch.live.generators import checksums
from dltui.frameworks.torch.live.judging import LEAST_PATIENCE_S
from dltui.frameworks.torch.live.opened_files import FileVersions
from dltui.frameworks.torch.live.pinning import STOPPING_S, Pinning
from dltui.frameworks.torch.live.slot import Slot
from dltui.frameworks.torch.live.snapshot import Snapshot
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.safety.threads import start_unseen_thread

_PATIENCE_IN_BATCHES = 20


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
        self._has_ended = threading.Event()
        start_unseen_thread(self._run)

    def stop(self) -> None:
        """A thread that is inside torch as Python exits would abort the job, so this waits for it."""
        self._obstacle = Obstacle("its workers were stopped")
        self.asked.put(None)
        self._has_ended.wait(STOPPING_S)
        if self._pinning:
            self._pinning.stop()

    def _run(self) -> None:
        while self._receive(self.asked.get()):
            pass
        self._has_ended.set()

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


def _stop(job: int, copies: Copies, outbox: Outbox, receiver: _Receiver) -> None:
    if os.getpid() == job:  # A fork of the job's has none of these threads.
        copies.let_go()
        outbox.close()
        receiver.stop()


class Crew:
    """It ends when it is dropped, so one that has been replaced stays until its last batch has been taken."""

    def __init__(self, terms: Terms, snapshot: Snapshot | None, make_pinning: Callable[[], Pinning | None]) -> None:
        """`snapshot` shows whether the job's dataset is still what the workers have."""
        self.terms, self._snapshot = terms, snapshot
        self._environment = dict(os.environ)
        self._generators = checksums(snapshot.generators) if snapshot else {}
        self._files = FileVersions(terms.verdict.common_files)
        self._copies = Copies(terms.workers, partial(work, terms=terms), is_trial=False)
        crowding = math.ceil(terms.workers / len(os.sched_getaffinity(0)))
        self._outbox, self._receiver = Outbox(), _Receiver(terms.verdict.load_s, crowding, make_pinning())
        weakref.finalize(self, _stop, os.getpid(), self._copies, self._outbox, self._receiver)

    def edits(self) -> list[str]:
        """The names of what the training has changed, as far as a quick look shows."""
        assert self._snapshot
        return [move.name for move in self._snapshot.glance()] + self._files.changed()

    def is_as_new(self, with_generators: bool) -> bool:
        """Whether workers that were started now would get the same dataset, as a full look shows."""
        snapshot = self._snapshot
        if snapshot is None or not snapshot.is_complete or self._environment != dict(os.environ):
            return False
        if with_generators and checksums(snapshot.generators) != self._generators:
            return False
        return not (snapshot.moves() or self._files.changed())

    def begin_epoch(self, base_seed: int | None) -> None:
        for copy in self._copies.each:
            self._outbox.put(copy.channel, pack(NewEpoch(base_seed)))

    def ask(self, position: int, indices: Any) -> Slot:
        """The workers take turns, as torch's do."""
        copy, slot = self._copies.each[position % self.terms.workers], Slot()
        self._outbox.put(copy.channel, pack(Task(indices)))
        self._receiver.asked.put(_Asked(copy, slot))
        return slot

    def dismiss(self, at_once: bool) -> None:
        """It returns when they have ended. The job is about to load the same samples, and may read what they write."""
        if at_once:
            self._copies.kill()
        self._copies.wait_until_ended()
