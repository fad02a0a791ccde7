"""Loading batches before the job has drawn their indices.

The job's sampler is never read ahead, so it draws, counts and saves its place just when it would have. A copy of the
job, the *scout*, reads its own copy of the sampler. A batch that was loaded on its word is used only if the job then
draws the same indices.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, Protocol

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.cells import Cell
from dltui.frameworks.torch.live.copies import Copies
from dltui.frameworks.torch.live.digests import are_same_indices
from dltui.frameworks.torch.live.judging import LEAST_PATIENCE_S
from dltui.frameworks.torch.live.slot import Slot

_MOST_MISSES, _AMONG_BATCHES = 3, 48


class Workers(Protocol):
    def ask(self, position: int, indices: Any) -> Slot: ...
    def dismiss(self, at_once: bool) -> None: ...


@dataclass
class Ticket:
    position: int
    indices: Any
    workers: Workers | None = None
    slot: Slot | None = None


def _foresee(cell: Cell, sampler: Iterator[Any]) -> None:
    for indices in sampler:
        cell.channel.send([indices])
    cell.channel.send([])


class _Scout:
    def __init__(self, sampler: Iterator[Any], position: int) -> None:
        self._copies = Copies(1, partial(_foresee, sampler=sampler), is_trial=True)
        self._position = position
        self.has_ended = False

    def next_ticket(self) -> Ticket | None:
        if self.has_ended:
            return None
        try:
            message = self._copies.each[0].receive(LEAST_PATIENCE_S)
        except Obstacle as obstacle:
            raise Obstacle(
                f"its sampler could not be read ahead in a copy of the job, where {obstacle.reason}"
            ) from None
        if not message:
            self.has_ended = True
            return None
        self._position += 1
        return Ticket(self._position - 1, message[0])


class Lookahead:
    def __init__(self, workers: Workers, window: int, foresees: bool, may_miss: bool) -> None:
        """It `foresees` the indices where the job itself does not draw far enough ahead."""
        self.workers, self.window = workers, window
        self.foresees, self.may_miss = foresees, may_miss
        self.drawn: deque[Ticket] = deque()
        self._foreseen: deque[Ticket] = deque()
        self._scout: _Scout | None = None
        self._drawn_so_far = 0
        self._misses: deque[int] = deque(maxlen=_MOST_MISSES)

    def tickets(self) -> list[Ticket]:
        return [*self.drawn, *self._foreseen]

    @property
    def is_at_end(self) -> bool:
        return bool(self._scout and self._scout.has_ended) and not (self.drawn or self._foreseen)

    def forget_foreseen(self) -> None:
        self._foreseen.clear()
        self._scout = None

    def draw(self, position: int, indices: Any) -> None:
        """The job has drawn these. Whatever is raised, they are among `drawn`."""
        ticket = Ticket(position, indices)
        self.drawn.append(ticket)
        self._drawn_so_far += 1
        if self._scout and not self._foreseen:
            self._foresee_one(self._scout)
        if self._foreseen and are_same_indices(self._foreseen[0].indices, indices):
            foreseen = self._foreseen.popleft()
            ticket.workers, ticket.slot = foreseen.workers, foreseen.slot
        elif self._scout:
            self._note_miss()
        self._ask_for_window()

    def _note_miss(self) -> None:
        self.forget_foreseen()
        self._misses.append(self._drawn_so_far)
        is_often = len(self._misses) == _MOST_MISSES and self._drawn_so_far - self._misses[0] < _AMONG_BATCHES
        if is_often or not self.may_miss:
            raise Obstacle("its sampler's next indices depend on the training, so they cannot be known in advance")

    def _foresee_one(self, scout: _Scout) -> bool:
        try:
            ticket = scout.next_ticket()
        except BaseException:
            self.forget_foreseen()  # A signal may have come in the middle of a message.
            raise
        if ticket:
            self._foreseen.append(ticket)
        return ticket is not None

    def _ask_for_window(self) -> None:
        """The window lies beyond the batch that the job takes next."""
        for ticket in islice(chain(self.drawn, self._foreseen), self.window + 1):
            if ticket.slot is None:
                ticket.workers, ticket.slot = self.workers, self.workers.ask(ticket.position, ticket.indices)

    def next_slot(self, sampler: Iterator[Any]) -> Slot:
        """That of the first drawn ticket. The sampler must be at rest, as it may be forked."""
        self._ask_for_window()
        if self.foresees:
            self._scout = self._scout or _Scout(sampler, self.drawn[-1].position + 1)
            while len(self.drawn) + len(self._foreseen) <= self.window and self._foresee_one(self._scout):
                self._ask_for_window()
        slot = self.drawn[0].slot
        assert slot
        return slot

    def dismiss(self, at_once: bool) -> None:
        all_workers = {
            id(each): each for each in (self.workers, *(ticket.workers for ticket in self.tickets())) if each
        }
        self.forget_foreseen()
        for workers in all_workers.values():
            workers.dismiss(at_once)
