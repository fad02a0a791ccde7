"""Timing the stages of the Grain pipelines in a profile's trial."""

from __future__ import annotations

from functools import partial
from typing import Any

from dltui.frameworks.grain.classes import NewClasses
from dltui.frameworks.grain.pipeline import Pipeline
from dltui.frameworks.grain.routes import Run, hook_nodes, routes
from dltui.frameworks.grain.spec import PACKAGE, Grain
from dltui.frameworks.stages import Stages
from dltui.frameworks.timed_loader import traits_of
from dltui.frameworks.trial_hooks import TrialHooks
from dltui.probe.measure import stack_marks
from dltui.probe.safety.patching import Patches, transparent


class GrainTrialHooks(TrialHooks):
    _stages: Stages | None = None
    _classes: NewClasses | None = None

    def install(self, module: str, patches: Patches) -> None:
        if module == PACKAGE:
            self._classes = NewClasses()
            stack_marks.background_loaders.add(f"{PACKAGE}.")
        if self._classes:
            hook_nodes(module, self._classes, patches, self._advance)

    @transparent
    def _advance(self, run: Run, original: Any, iterator: Any) -> Any:
        if self._stages is None or routes.get(iterator) is None:
            self.reporter.connection.guarded(partial(self._describe, iterator))
        return run(original, iterator)

    def _describe(self, iterator: Any) -> None:
        if self._stages:
            self._stages.close()
        self.reporter.tell_of(traits=traits_of(Grain()))
        self._stages = Stages(self.reporter, self._stages.looks if self._stages else None).watch()
        Pipeline(self._stages).describe(iterator)
