"""Seeing which indices and which worker each batch of a DataLoader's iterator came from."""

from __future__ import annotations

import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dltui.frameworks.torch.spec import STATEFUL_MODULE, TORCH_MODULE
from dltui.probe.safety.patching import Patches, transparent

_LOADERS = {TORCH_MODULE: "DataLoader", STATEFUL_MODULE: "StatefulDataLoader"}
_WITH_WORKERS = {
    TORCH_MODULE: "_MultiProcessingDataLoaderIter",
    STATEFUL_MODULE: "_StatefulMultiProcessingDataLoaderIter",
}


class Opened(BaseException):
    """Stops a wrapper just as it opens its loader. No `except Exception` of the wrapper may catch it."""


class Delivery(NamedTuple):
    batch: Any
    key: Any
    """What the sampler gave for it."""
    worker: int | None


@dataclass
class _Tasks:
    """The batches that one iterator has asked for."""

    last_key: Any = None
    sent: dict[int, tuple[Any, int]] = field(default_factory=dict)
    """The key and the worker of each batch that has not been delivered, by torch's number for it."""
    last_received: int = -1


def indices_in(key: Any, is_batched: bool) -> tuple[int, ...] | None:
    """A sampler may give keys of any kind. Without batching, a tuple is one key and a list is several."""
    key = key.tolist() if hasattr(key, "tolist") else key
    try:
        if is_batched or isinstance(key, (list, range)):
            return tuple(map(operator.index, key))
        return (operator.index(key),)
    except TypeError:
        return None


class Deliveries:
    def __init__(self) -> None:
        self.listeners: dict[int, Callable[[Delivery], None]] = {}
        """Who is told of each batch, by the id of its loader's dataset."""
        self.orders: dict[int, Iterator[Any]] = {}
        """Keys that take the place of a sampler's, by the id of its loader's dataset."""
        self.stops_at: tuple[int, int] | None = None
        """The ids of a loader and a thread. If that thread iterates it, it raises Opened and starts nothing."""
        self._tasks: weakref.WeakKeyDictionary[Any, _Tasks] = weakref.WeakKeyDictionary()

    def install(self, module: str, patches: Patches) -> None:
        names = sys.modules[module]
        if module == TORCH_MODULE:
            patches.wrap(names._BaseDataLoaderIter, "_next_index", self._next_key)
            patches.wrap(names._BaseDataLoaderIter, "__next__", self._next)
        if module in _WITH_WORKERS:
            patches.wrap(getattr(names, _LOADERS[module]), "__iter__", self._open)
            patches.wrap(getattr(names, _WITH_WORKERS[module]), "_try_put_index", self._send)
            patches.wrap(getattr(names, _WITH_WORKERS[module]), "_get_data", self._receive)

    def _of(self, iterator: Any) -> _Tasks:
        return self._tasks.setdefault(iterator, _Tasks())

    @transparent
    def _open(self, original: Any, loader: Any) -> Any:
        if (id(loader), threading.get_ident()) == self.stops_at:
            raise Opened
        return original(loader)

    @transparent
    def _next_key(self, original: Any, iterator: Any) -> Any:
        order = self.orders.get(id(iterator._dataset))
        key = original(iterator) if order is None else next(order)
        self._of(iterator).last_key = key[:] if type(key) is list else key  # A sampler may fill one list again.
        return key

    @transparent
    def _send(self, original: Any, iterator: Any) -> None:
        number, tasks = iterator._send_idx, self._of(iterator)
        original(iterator)
        if iterator._send_idx > number:
            tasks.sent[number] = tasks.last_key, iterator._task_info[number][0]

    @transparent
    def _receive(self, original: Any, iterator: Any) -> Any:
        received = original(iterator)
        self._of(iterator).last_received = received[0]
        return received

    @transparent
    def _next(self, original: Any, iterator: Any) -> Any:
        batch = original(iterator)
        tasks = self._of(iterator)
        key, worker = tasks.last_key, None
        if iterator._num_workers:
            is_in_order = getattr(iterator, "_in_order", True)
            key, worker = tasks.sent.pop(iterator._rcvd_idx - 1 if is_in_order else tasks.last_received, (None, None))
        if listener := self.listeners.get(id(iterator._dataset)):
            listener(Delivery(batch, key, worker))
        return batch
