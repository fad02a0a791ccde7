"""Watching every graph of nodes that a job reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.hooks import Hooks
from dltui.frameworks.stages import Stages
from dltui.frameworks.torchdata import graph
from dltui.frameworks.torchdata.spec import LOADER_MODULE
from dltui.frameworks.torchdata.timing import NodeTiming
from dltui.probe.job.registry import Registry
from dltui.probe.safety.inspecting import attributes, is_a
from dltui.probe.safety.patching import Patches


class NodesHooks(Hooks):
    loads_in_background = True

    def __init__(self, framework: Framework, registry: Registry) -> None:
        super().__init__(framework, registry)
        self._timing = NodeTiming(self)
        self._is_joining = False

    def install(self, module: str, patches: Patches) -> None:
        self._timing.install(patches)

    def describe(self, loader: Any, stages: Stages) -> None:
        self._timing.describe(loader, stages, self._is_joining)

    def watches(self, value: object) -> bool:
        return graph.is_node(value) or is_a(value, LOADER_MODULE, "Loader")

    def let_go(self) -> None:
        self._timing.forget()

    def guarded(self, action: Callable[[], object]) -> None:
        self.registry.connection.guarded(action)

    def meet(self, root: Any, is_reset: bool) -> None:
        self._is_joining = self.registry.joins_late and not is_reset
        try:
            timed = self.timed(root, is_new=is_reset)
        finally:
            is_joining, self._is_joining = self._is_joining, False
        if timed is None:
            return
        if is_joining:
            given = attributes(root).get("_num_yielded")
            timed.meter.join_epoch(given if type(given) is int else 0)
        elif self._timing.has_changed(root):
            timed.describe_stages()

    def note_opening(self, root: Any, began: int) -> None:
        """A bare node that resets itself in its first call does so within that call's time."""
        if timed := self.timed(root):
            timed.opened(began)

    call_root = Hooks.call
