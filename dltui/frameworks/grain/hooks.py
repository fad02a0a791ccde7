"""Watching the Grain loaders of a user's job."""

from __future__ import annotations

from functools import partial
from typing import Any

from dltui.frameworks.grain import routes
from dltui.frameworks.grain.classes import NewClasses
from dltui.frameworks.grain.nodes import is_called_by_grain
from dltui.frameworks.grain.pipeline import Pipeline
from dltui.frameworks.grain.spec import PACKAGE
from dltui.frameworks.grain.worker import hook_workers
from dltui.frameworks.hooks import Hooks
from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.stages import Stages
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.promises import Promise


class GrainHooks(Hooks):
    loads_in_background = True
    _reaches_workers = False
    _classes: NewClasses | None = None

    def install(self, module: str, patches: Patches) -> None:
        if module == PACKAGE:  # The hooks go in anew each time that dltui enters a job.
            self._classes = NewClasses()
            self._reaches_workers = hook_workers(patches)
        if self._classes:
            self._iterators += tuple(routes.hook_nodes(module, self._classes, patches, self._advance))
            for kind in self._classes.iterables():
                patches.wrap(kind, "__iter__", self._iterate)

    def describe(self, loader: Any, stages: Stages) -> None:
        Pipeline(stages, self._reaches_workers and not self.registry.joins_late).describe(loader)

    def judge(self, loader: Any, settings: dict[str, int]) -> Promise:
        raise Obstacle(
            "Grain has no public way to change a running iterator",
            "change its ReadOptions or MultiprocessingOptions in the script",
        )

    def let_go(self) -> None:
        routes.forget()

    @transparent
    def _advance(self, run: routes.Run, original: Any, iterator: Any) -> Any:
        return self.call(partial(run, original), iterator)

    @transparent
    def _iterate(self, original: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """Grain opens iterators for itself too, as when it only wants their first state."""
        if is_called_by_grain():
            return original(dataset, *args, **kwargs)
        return self._open(original, dataset, *args, **kwargs)
