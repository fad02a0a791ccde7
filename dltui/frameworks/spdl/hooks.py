"""Watching every SPDL pipeline of a user's job."""

from __future__ import annotations

import sys
import weakref
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.hooks import Hooks
from dltui.frameworks.spdl.spec import SPDL_MODULE
from dltui.frameworks.spdl.timing import hook_pipelines, tap_of
from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.frameworks.timed_loader import traits_of
from dltui.model.loader_names import LoaderName
from dltui.probe.job.naming import Origin
from dltui.probe.job.stand_in import stand_in
from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import this_process
from dltui.probe.safety.frames import outward
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.transport.reporter import Reporter

_SUBPROCESS_MODULE = f"{SPDL_MODULE}._iter_utils._subprocess"
_OPENERS = (hook_pipelines.__module__, Stage.__module__, stand_in.__module__)


def _is_free(loader: WatchedLoader) -> bool:
    pipeline = loader.owner()
    return pipeline is None or loader.meter.between_epochs or not pipeline._finalizer.alive


def _is_in_another_loader() -> bool:
    """Whether a pipeline is opening its source, or a stand-in its iterable."""
    return any(frame.f_globals.get("__name__") in _OPENERS for frame in outward(sys._getframe()))


def _threads_of(loop: Any) -> dict[int, str]:
    """Those that run the stages' functions and the source."""
    fields = attributes(loop)
    threads = [*tuple(attributes(fields.get("_executor")).get("_threads", ())), fields.get("_thread")]
    return {ident: "" for each in threads if (ident := attributes(each).get("_ident"))}


class SpdlHooks(Hooks):
    loads_in_background = True

    def describe(self, loader: Any, stages: Stages) -> None:
        """Describes a pipeline that is older than the hooks. The others are tapped as they are built."""
        stages.unexposed = (
            "Its stages and queues are not timed, as it was built before dltui came. The next one's will be."
        )
        loop = attributes(attributes(loader).get("_impl"))["_event_loop"]
        if threads := attributes(attributes(loop).get("_executor")).get("_max_workers"):
            stages.settings = {"num_threads": threads}
        held = weakref.ref(loop)
        stages.sample_threads(lambda: _threads_of(held()))

    def install(self, module: str, patches: Patches) -> None:
        hook_pipelines(patches, self._reporter_for)
        patches.wrap(sys.modules[SPDL_MODULE].Pipeline, "get_item", self._get_item)
        if results := attributes(sys.modules.get(_SUBPROCESS_MODULE)).get("_SubprocessIterable"):
            patches.wrap(results, "__iter__", self._open_results)

    @transparent
    def _open_results(self, original: Any, results: Any) -> Any:
        """What a subprocess sends is the training's loader, unless it is only the source of another that is timed."""
        made = [original(results)]
        if not (this_process.is_worker or self.registry.connection.lost or _is_in_another_loader()):
            self.registry.connection.guarded(lambda: made.append(self._timed_results(made[0])))
        return made[-1]

    def _timed_results(self, batches: Any) -> Any:
        origin = Origin.here("spdl")
        name = str(LoaderName(origin.role or origin.setting or "pipeline", f"SPDL subprocess, {origin.site}"))
        identity = Identity(name, f"SPDL subprocess at {origin.site}", "iterable")
        loader = self.registry.find_or_add(WatchedLoader, name, lambda _: True, identity)
        if loader is None:
            return batches
        loader.announce({}, Warmup.usual())
        loader.opened(perf_counter_ns())
        return stand_in(batches, loader)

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
        loader.reporter.tell_of(traits=traits_of(self.framework))
        return loader.reporter

    def _watching(self, pipeline: Any) -> WatchedLoader | None:
        tap = None if this_process.is_worker or self.registry.connection.lost else tap_of(pipeline)
        for loader in self.registry.loaders:
            if tap and loader.reporter is tap.reporter:
                loader.belongs_to(pipeline)
                return loader
        return None

    @transparent
    def _get_item(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        loader = self._watching(pipeline)
        if loader is None and self.registry.joins_late:
            loader = self.timed(pipeline)
        if loader is None:
            return original(pipeline, *args, **kwargs)
        return loader.call(original, pipeline, *args, ends=EOFError, **kwargs)
