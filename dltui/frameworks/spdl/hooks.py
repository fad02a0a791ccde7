"""Watching every SPDL pipeline of a user's job."""

from __future__ import annotations

import sys
from typing import Any

from dltui.frameworks.hooks import Hooks
from dltui.frameworks.spdl.spec import SPDL_MODULE
from dltui.frameworks.spdl.timing import hook_pipelines, tap_of
from dltui.model.loader_names import LoaderName
from dltui.probe.job.naming import Origin
from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import this_process
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.transport.reporter import Reporter


def _is_free(loader: WatchedLoader) -> bool:
    pipeline = loader.owner()
    return pipeline is None or loader.meter.between_epochs or not pipeline._finalizer.alive


class SpdlHooks(Hooks):
    def install(self, module: str, patches: Patches) -> None:
        hook_pipelines(patches, self._reporter_for)
        patches.wrap(sys.modules[SPDL_MODULE].Pipeline, "get_item", self._get_item)

    def _reporter_for(self, config: Any) -> Reporter | None:
        try:
            if this_process.is_worker:
                return None
            return self._register_pipeline()
        except Exception as error:
            self.registry.connection.report_fault(error)
            return None

    def _register_pipeline(self) -> Reporter | None:
        origin = Origin.here("spdl")
        name = str(LoaderName(origin.role or origin.setting or "pipeline", f"SPDL, {origin.site}"))
        identity = Identity(name, f"SPDL pipeline at {origin.site}", "pipeline")
        loader = self.registry.find_or_add(WatchedLoader, origin.chain, _is_free, identity)
        if loader is None:
            return None
        loader.belongs_to(None)
        loader.meter.expect_epoch()
        loader.announce({}, Warmup.usual())
        return loader.reporter

    def _watching(self, pipeline: Any) -> WatchedLoader | None:
        tap = None if this_process.is_worker else tap_of(pipeline)
        for loader in self.registry.loaders:
            if tap and loader.reporter is tap.reporter:
                loader.belongs_to(pipeline)
                return loader
        return None

    @transparent
    def _get_item(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        if (loader := self._watching(pipeline)) is None:
            return original(pipeline, *args, **kwargs)
        return loader.call(original, pipeline, *args, ends=EOFError, **kwargs)
