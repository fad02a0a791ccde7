"""What a framework does in a profile's trial, where dltui is the consumer and times each call itself."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from dltui.frameworks.contract import Framework
from dltui.frameworks.obstacles import Obstacle
from dltui.probe.measure.loader_meter import BatchSource
from dltui.probe.safety.importing import import_apart_from_project
from dltui.probe.safety.patching import Patches
from dltui.probe.transport.reporter import Reporter


class TrialLoader(Protocol):
    """A trial's iterable, if it is a loader whose framework times the loading."""

    @property
    def source(self) -> BatchSource: ...

    def batches_in_epoch(self) -> int | None: ...

    def batches_ahead(self) -> int:
        """How many it loads before they are asked for."""

    def is_prefetching(self) -> bool: ...
    def stop_workers(self) -> None: ...


class TrialHooks:
    """A subclass needs only `install`."""

    def __init__(self, reporter: Reporter, timing_budget: float) -> None:
        self.reporter, self.timing_budget = reporter, timing_budget

    def install(self, module: str, patches: Patches) -> None:
        """The trial has imported this one of the framework's `modules`."""
        raise NotImplementedError

    def take_up(self, iterable: Any) -> TrialLoader | None:
        """With None from every framework, the iterable is taken to load in the consumer."""
        return None

    def loader_in(self, iterable: Any) -> Any | None:
        """The framework's loader that this iterable is or begins with, if a tuner could give it other workers."""
        return None

    def obstacle_to_workers(self, loader: Any, descriptors_to_keep: Iterable[int]) -> Obstacle | None:
        """Why other workers could change what it gives. A copy of this process must keep those descriptors."""
        return None


def trial_hooks_of(framework: Framework) -> type[TrialHooks]:
    module, _, name = framework.trial_hooks.partition(":")
    return getattr(import_apart_from_project(module), name)
