"""Timing the stages of the SPDL pipelines in a profile's trial."""

from __future__ import annotations

from dltui.frameworks.spdl.timing import hook_pipelines
from dltui.frameworks.trial_hooks import TrialHooks
from dltui.probe.measure.spans import active_reporter
from dltui.probe.safety.patching import Patches


class SpdlTrialHooks(TrialHooks):
    def install(self, module: str, patches: Patches) -> None:
        hook_pipelines(patches, lambda _: active_reporter())
