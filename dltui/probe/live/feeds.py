"""Giving the job's own iterator batches that were loaded elsewhere.

The iterator stays as it is. A *feed* only takes the place of its fetcher, or of its queues. So when anything goes
wrong, the feed hands the indices back to the job's own loading, and no batch is lost.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any

from dltui.probe.live.crew import Crew
from dltui.probe.live.lookahead import Loader, Lookahead
from dltui.probe.live.obstacles import Hang, Obstacle
from dltui.probe.live.resting import RestingWorkers
from dltui.probe.live.settings import Settings, is_stateful
from dltui.probe.live.slot import Slot
from dltui.probe.safety import insides
from dltui.probe.safety.faults import ignoring, raise_if_the_jobs
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.safety.patching import transparent
from dltui.probe.torch.prefetch import Buffer

_FEED = "_dltui_feed"
_OPENING_BATCHES = 3  # Frameworks load a batch or two before they tell the dataset of a new epoch.


def as_obstacle(error: Exception) -> Obstacle:
    """A new one, whose traceback holds none of the job's objects."""
    raise_if_the_jobs(error)
    if isinstance(error, Obstacle):
        return type(error)(error.reason, error.remedy)
    return Obstacle(f"dltui met {describe_error(error)}")


class Feed:
    """Until it is started, it only notes the indices that pass."""

    def __init__(self, iterator: Any) -> None:
        self._iterator: Callable[[], Any] = weakref.ref(iterator)  # A cycle would keep the job's workers running.
        self.settings: Settings | None = None
        self.on_obstacle: Callable[[Any, Obstacle], None] = lambda iterator, obstacle: None
        self.has_served = False
        self._lookahead: Lookahead | None = None

    @property
    def loader(self) -> Loader | None:
        return self._lookahead.loader if self._lookahead else None

    def start(self, loader: Loader, settings: Settings, own: Settings, may_miss: bool = True) -> None:
        """Batches that were asked of an earlier loader still come from it."""
        self.settings, self.has_served = settings, True
        foresees = settings.window > own.window
        if self._lookahead is None:
            self._lookahead = Lookahead(loader, settings.window, foresees, may_miss)
        else:
            self._lookahead.loader, self._lookahead.window = loader, settings.window
            self._lookahead.foresees, self._lookahead.may_miss = foresees, may_miss

    def stop(self, at_once: bool = False) -> None:
        """The job loads for itself from now on."""
        lookahead, self._lookahead, self.settings = self._lookahead, None, None
        try:
            if lookahead:
                lookahead.dismiss(at_once)
        finally:
            self._hand_back(lookahead)

    def _hand_back(self, lookahead: Lookahead | None) -> None:
        pass

    def _go_back(self, error: Exception) -> None:
        obstacle = as_obstacle(error)
        self.stop(at_once=isinstance(obstacle, Hang))
        self.on_obstacle(self._iterator(), obstacle)

    def buffer(self) -> Buffer | None:
        """The probe's thread calls this."""
        lookahead, settings = self._lookahead, self.settings
        if not (lookahead and settings):
            return None
        are_done = []
        with ignoring(RuntimeError):  # The job's thread has changed a list meanwhile.
            are_done = [each.slot.is_done for each in lookahead.tickets()[: settings.window] if each.slot]
        ready = sum(are_done)
        return Buffer(len(are_done) - ready, 0, ready, settings.window, settings.workers)

    def before_call(self) -> None:
        """Call it before a call whose indices are wanted."""

    def indices_of(self, batch: Any) -> list[Any]:
        """A list with those of the batch that the call has given, or an empty one if they are unknown."""
        raise NotImplementedError

    def remove(self) -> None:
        """Leaves the iterator as it was. It is for a feed that has never served."""
        raise NotImplementedError


class _Fetcher:
    def __init__(self, own: Any, fetch: Callable[[Any], Any]) -> None:
        self._own, self.fetch = own, fetch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)


class InProcessFeed(Feed):
    """For an iterator that has no workers."""

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        self.new_crew: Callable[[Any], Crew] | None = None
        self._own = iterator._dataset_fetcher
        self._position = iterator._num_yielded
        self._last: list[Any] = []
        iterator._dataset_fetcher = _Fetcher(self._own, self._fetch)

    def indices_of(self, batch: Any) -> list[Any]:
        return self._last

    def remove(self) -> None:
        self._iterator()._dataset_fetcher = self._own
        del vars(self._iterator())[_FEED]

    @transparent
    def _fetch(self, indices: Any) -> Any:
        self._last, self._position = [indices], self._position + 1
        if self._lookahead:
            try:
                return self._serve(self._lookahead, indices)
            except Exception as error:
                self._go_back(error)
        return self._own.fetch(indices)

    def _serve(self, lookahead: Lookahead, indices: Any) -> Any:
        self._check_dataset(lookahead)
        lookahead.drawn.clear()  # A signal may have ended the last call.
        lookahead.draw(self._position, indices)
        batch = lookahead.next_slot(self._iterator()._sampler_iter).batch()
        lookahead.drawn.clear()
        if lookahead.is_at_end:
            self._lookahead = None
        return batch

    def _check_dataset(self, lookahead: Lookahead) -> None:
        """Without workers, the job expects an edit of its dataset to show in the very next batch."""
        crew = lookahead.loader
        assert isinstance(crew, Crew) and self.new_crew
        edits = crew.edits()
        if edits and self._position > _OPENING_BATCHES:
            raise Obstacle(
                f"the training changed {edits[0]} in the middle of an epoch",
                "Workers see such an edit only from the next epoch on, unless the value is in shared memory.",
            )
        if edits:
            lookahead.dismiss(at_once=False)
            lookahead.loader = self.new_crew(self._iterator())


class _IndexQueue:
    def __init__(self, own: Any, worker: int, put: Callable[[int, Any], None]) -> None:
        self._own, self._worker, self._put = own, worker, put

    def put(self, message: Any) -> None:
        self._put(self._worker, message)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)


class OwnWorkers:
    """The job's own workers, asked further ahead than its iterator would. Negative numbers mark those tasks."""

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


class WorkersFeed(Feed):
    """For an iterator that has workers. They stay, idle, to take over again."""

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        self.resting: RestingWorkers | None = None
        self._queues = list(iterator._index_queues)
        self._is_stateful = is_stateful(iterator)
        self.own_workers = OwnWorkers(self._queues, self._is_stateful)
        self._diverted: dict[int, tuple[int, Any]] = {}
        """By position, the worker and the message of each task that the job's own workers have not been sent."""
        self._indices: dict[int, Any] = {}
        self._arrived: dict[int, int] = {}
        self._outstanding: set[int] = set()
        iterator._index_queues[:] = [_IndexQueue(queue, worker, self._put) for worker, queue in enumerate(self._queues)]
        vars(iterator)["_get_data"] = self._get_data

    def learn(self, outstanding: list[Any]) -> None:
        """The indices of the tasks that were sent before it was there, in order. None stands for unknown ones."""
        positions = sorted(self._iterator()._task_info)
        if len(positions) == len(outstanding) and vars(self._iterator()).get("_in_order", True):
            known = zip(positions, outstanding, strict=True)
            self._indices.update((position, indices) for position, indices in known if indices is not None)

    def before_call(self) -> None:
        self._outstanding = set(self._iterator()._task_info)

    def indices_of(self, batch: Any) -> list[Any]:
        delivered = self._outstanding - set(self._iterator()._task_info)
        with insides.needed_for(insides.CHANGES):
            are_alike = all(self._arrived.get(each, id(batch)) == id(batch) for each in delivered)
            insides.require(len(delivered) == 1 and are_alike, "its workers' batches arrive in another form")
        if reason := insides.why_lost(insides.CHANGES):
            raise Obstacle(reason)
        return [self._indices[each] for each in delivered if each in self._indices]

    def remove(self) -> None:
        iterator = self._iterator()
        iterator._index_queues[:] = self._queues
        del vars(iterator)["_get_data"], vars(iterator)[_FEED]

    def _put(self, worker: int, message: Any) -> None:
        if type(message) is tuple and len(message) == 2:
            self._put_task(worker, message)
            return
        if message is None:
            self._end()
        elif self._lookahead:  # Persistent workers are told of a new epoch.
            self._lookahead.drawn.clear()
            self._lookahead.forget_foreseen()
        self._diverted.clear()
        self._indices.clear()
        self._arrived.clear()
        self._queues[worker].put(message)

    def _end(self) -> None:
        iterator = self._iterator()
        if self._lookahead and iterator is not None and not iterator._shutdown:
            self._go_back(Obstacle("one of the job's own workers has died"))
        self._lookahead = None

    def _put_task(self, worker: int, message: tuple[int, Any]) -> None:
        position, indices = message
        if self._is_stateful:
            indices, _ = indices
        self._forget_delivered()
        self._indices[position] = indices
        if self._lookahead is None:
            self._queues[worker].put(message)
            return
        self._diverted[position] = worker, message
        try:
            self._lookahead.draw(position, indices)
        except Exception as error:
            self._go_back(error)

    def _forget_delivered(self) -> None:
        outstanding = self._iterator()._task_info
        for position in [each for each in self._indices if each not in outstanding and each not in self._outstanding]:
            del self._indices[position]
            self._arrived.pop(position, None)

    def _hand_back(self, lookahead: Lookahead | None) -> None:
        resting, self.resting = self.resting, None
        if resting:
            resting.wake(self._iterator()._workers)
            for position, indices in resting.missed:  # They must draw what they would have drawn for these.
                self.own_workers.ask(position, indices)
        diverted, self._diverted = self._diverted, {}
        for worker, message in diverted.values():
            self._queues[worker].put(message)

    def _batch_in(self, payload: Any) -> Any:
        return payload[0] if self._is_stateful else payload

    @transparent
    def _receive(self) -> Any:
        """The next message of the job's own workers, or None if it was for the feed. Their errors are the job's."""
        iterator = self._iterator()
        message = type(iterator)._get_data(iterator)
        if type(message[0]) is not int:
            return message
        if message[0] < 0:
            self.own_workers.take(message[0], self._batch_in(message[1]))
            return None
        if message[0] in self._indices:
            self._arrived[message[0]] = id(self._batch_in(message[1]))
        return message

    def _next_slot(self) -> Slot | None:
        iterator = self._iterator()
        if self._lookahead and iterator._rcvd_idx in self._diverted:
            try:
                return self._lookahead.next_slot(iterator._sampler_iter)
            except Exception as error:
                self._go_back(error)
        return None

    def _deliver(self, slot: Slot) -> Any:
        try:
            batch = slot.batch()
        except Exception as error:
            self._go_back(error)
            return None
        assert self._lookahead
        ticket = self._lookahead.drawn.popleft()
        worker, _ = self._diverted.pop(ticket.position)
        if self.resting:
            self.resting.note_missed(ticket.position, ticket.indices)
        return ticket.position, (batch, worker, None) if self._is_stateful else batch

    @transparent
    def _get_data(self) -> Any:
        while True:
            slot = self._next_slot()
            if slot is None or self.own_workers.owes(slot):
                if message := self._receive():
                    return message
            elif message := self._deliver(slot):
                return message


def feed_of(iterator: Any) -> InProcessFeed | WorkersFeed | None:
    return vars(iterator).get(_FEED)


def give_feed(iterator: Any) -> InProcessFeed | WorkersFeed:
    if _FEED not in vars(iterator):
        vars(iterator)[_FEED] = WorkersFeed(iterator) if iterator._num_workers else InProcessFeed(iterator)
    return vars(iterator)[_FEED]
