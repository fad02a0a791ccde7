"""Stopping a command at its Loader, or at the outermost of its bare nodes."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from dltui.frameworks.catching import Catching
from dltui.frameworks.held import HeldBatch, HeldLoader, Order
from dltui.frameworks.torchdata import graph
from dltui.frameworks.torchdata.spec import NODES
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import transparent
from dltui.probe.safety.source import first_line, users_code

_PATIENCE_S = 15
_PAUSE_S = 0.03
_QUIET_LOOKS = 3


class HeldNodes(HeldLoader):
    """A bare node is an iterator, but `reset` gives it another epoch."""

    def __init__(self, iterable: Any, name: str) -> None:
        super().__init__(iterable, name)
        self._has_begun = False
        self._nodes = graph.nodes_under(iterable if graph.is_node(iterable) else attributes(iterable).get("root"))
        lines = (first_line(users_code(graph.function_of(each))) for each in self._nodes if graph.is_mapper(each))
        self.loads_at = next(filter(None, lines), None)

    @property
    def can_restart(self) -> bool:
        return True

    def batches(self, number: int, order: Order | None) -> Iterator[HeldBatch]:
        if self._has_begun and graph.is_node(self.iterable):
            self.iterable.reset()
        self._has_begun = True
        try:
            yield from super().batches(number, order)
        finally:
            self._let_threads_fill_their_queues()

    def _let_threads_fill_their_queues(self) -> None:
        """They draw random numbers as they load ahead. How far they had come would otherwise change the next epoch."""
        threaded = list(filter(graph.has_threads, self._nodes))
        deadline, quiet_looks = time.monotonic() + _PATIENCE_S, 0
        while threaded and quiet_looks < _QUIET_LOOKS and time.monotonic() < deadline:
            time.sleep(_PAUSE_S)
            quiet_looks = 0 if any(map(graph.unfinished_in, threaded)) else quiet_looks + 1


class NodesCatching(Catching):
    def is_in_a_worker(self) -> bool:
        """A node's source, be it a DataLoader, is not the script's loader. Nor does `state_dict` begin to read one."""
        if any(module_of(each).startswith(f"{NODES}.") for each in outward(sys._getframe())):
            return True
        return next(graph.nodes_on_stack(), None) is not None

    def held(self, loader: Any, name: str) -> HeldLoader:
        return HeldNodes(loader, name)

    def epoch_setter(self, loader: Any) -> Callable[[int], object] | None:
        return (lambda _: loader.reset()) if graph.is_node(loader) else None

    @transparent
    def _iterated(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        """A Loader was offered at `iter()`, so its iterator only shows that it is still being read."""
        if not graph.is_of_a_loader(loader):
            return super()._iterated(original, loader, *args, **kwargs)
        if not self.catcher.is_looking:
            return original(loader, *args, **kwargs)
        self.catcher.note_end()
        batch = original(loader, *args, **kwargs)
        self.catcher.note_reading(self, attributes(loader).get("loader"), loader)
        return batch
