"""The feed of an iterator that has workers. It takes the place of their queues, and they stay to take over again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch import losses
from dltui.frameworks.torch.live.feed import Feed
from dltui.frameworks.torch.live.lookahead import Lookahead
from dltui.frameworks.torch.live.own_workers import OwnWorkers
from dltui.frameworks.torch.live.settings import is_stateful
from dltui.frameworks.torch.live.slot import Slot
from dltui.probe.safety import insides
from dltui.probe.safety.patching import transparent


class _IndexQueue:
    def __init__(self, own: Any, worker: int, put: Callable[[int, Any], None]) -> None:
        self._own = own
        self._worker = worker
        self._put = put

    def put(self, message: Any) -> None:
        self._put(self._worker, message)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)


class WorkersFeed(Feed):
    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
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
        positions = sorted(self._iterator()._task_info)
        if len(positions) == len(outstanding) and vars(self._iterator()).get("_in_order", True):
            known = zip(positions, outstanding, strict=True)
            self._indices.update((position, indices) for position, indices in known if indices is not None)

    def before_call(self) -> None:
        self._outstanding = set(self._iterator()._task_info)

    def indices_of(self, batch: Any) -> list[Any]:
        delivered = self._outstanding - set(self._iterator()._task_info)
        with insides.needed_for(losses.CHANGES):
            are_alike = all(self._arrived.get(each, id(batch)) == id(batch) for each in delivered)
            insides.require(len(delivered) == 1 and are_alike, "its workers' batches arrive in another form")
        if reason := insides.why_lost(losses.CHANGES):
            raise Obstacle(reason)
        return [self._indices[each] for each in delivered if each in self._indices]

    def remove(self) -> None:
        iterator = self._iterator()
        iterator._index_queues[:] = self._queues
        del vars(iterator)["_get_data"]

    def _put(self, worker: int, message: Any) -> None:
        is_task = type(message) is tuple and len(message) == 2
        if is_task:
            self._put_task(worker, message)
            return
        is_shutdown = message is None
        if is_shutdown:
            self._end()
        else:
            self._begin_persistent_workers_epoch()
        self._diverted.clear()
        self._indices.clear()
        self._arrived.clear()
        self._queues[worker].put(message)

    def _begin_persistent_workers_epoch(self) -> None:
        if self._lookahead:
            self._lookahead.drawn.clear()
            self._lookahead.forget_foreseen()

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
        if not self._is_stateful:
            return payload
        return payload[0]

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
                if self.resting:
                    self.resting.check_catching_up()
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
        payload = (batch, worker, None) if self._is_stateful else batch
        return ticket.position, payload

    @transparent
    def _get_data(self) -> Any:
        while True:
            slot = self._next_slot()
            if slot is None or self.own_workers.owes(slot):
                if message := self._receive():
                    return message
            elif message := self._deliver(slot):
                return message
