"""Timing the nodes in a profile's trial."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dltui.frameworks.stages import Stages
from dltui.frameworks.timed_loader import traits_of
from dltui.frameworks.torchdata.spec import Nodes
from dltui.frameworks.torchdata.timing import NodeTiming
from dltui.frameworks.trial_hooks import TrialHooks
from dltui.probe.safety.patching import Patches, transparent


class NodesTrialHooks(TrialHooks):
    """The trial times each call itself."""

    _stages: Stages | None = None

    def install(self, module: str, patches: Patches) -> None:
        self._timing = NodeTiming(self)
        self._timing.install(patches)

    def guarded(self, action: Callable[[], object]) -> None:
        self.reporter.connection.guarded(action)

    def meet(self, root: Any, is_reset: bool) -> None:
        if self._stages:
            self._stages.close()
        self.reporter.tell_of(traits=traits_of(Nodes()))
        self._stages = Stages(self.reporter, self._stages.looks if self._stages else None)
        self._timing.describe(root, self._stages, joins=not is_reset)
        self._stages.watch().tell()

    def note_opening(self, root: Any, began: int) -> None:
        pass

    @transparent
    def call_root(self, advance: Callable[[Any], Any], root: Any) -> Any:
        return advance(root)
