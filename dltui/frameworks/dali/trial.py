"""Timing the stages of a DALI pipeline in a profile's trial."""

from __future__ import annotations

from typing import Any

from dltui.frameworks.dali.calls import pipelines_of
from dltui.frameworks.dali.held import Reading
from dltui.frameworks.dali.spec import Dali
from dltui.frameworks.dali.timing import PipelineTiming
from dltui.frameworks.stages import Stages
from dltui.frameworks.timed_loader import traits_of
from dltui.frameworks.trial_hooks import TrialHooks
from dltui.probe.safety.patching import Patches
from dltui.probe.transport.reporter import Reporter


class DaliTrialHooks(TrialHooks):
    def __init__(self, reporter: Reporter, timing_budget: float) -> None:
        super().__init__(reporter, timing_budget)
        self._timing = PipelineTiming(reporter.connection.guarded)

    def install(self, module: str, patches: Patches) -> None:
        self._timing.install(module, patches)

    def take_up(self, iterable: Any) -> None:
        loader = iterable.loader if type(iterable) is Reading else iterable
        if pipelines := pipelines_of(loader):
            pipelines[0].build()  # `run` would do so only after the stages have been described.
            self.reporter.tell_of(traits=traits_of(Dali()))
            stages = Stages(self.reporter).watch()
            self.reporter.connection.guarded(lambda: self._timing.describe(loader, stages))
