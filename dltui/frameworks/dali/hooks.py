"""Watching every DALI pipeline of a user's job, or the iterator through which the job reads it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.dali.calls import (
    count_batch,
    is_built,
    is_called_from,
    iterator_classes,
    samples_in_each_batch,
)
from dltui.frameworks.dali.spec import BASE_ITERATOR_MODULE, ITERATORS, OUTPUT_METHODS, PACKAGE, PIPELINE_MODULE
from dltui.frameworks.dali.timing import PipelineTiming
from dltui.frameworks.hooks import Hooks
from dltui.frameworks.stages import Stages
from dltui.frameworks.timed_loader import TimedLoader
from dltui.probe.job.registry import Registry
from dltui.probe.safety.inspecting import if_imported
from dltui.probe.safety.patching import Patches, transparent

_INSIDE_AN_ITERATOR = (*ITERATORS, f"{BASE_ITERATOR_MODULE}:reset")
"""An iterator takes batches by itself as it is made, reset or peeked at."""


class DaliHooks(Hooks):
    loads_in_background = True

    def __init__(self, framework: Framework, registry: Registry) -> None:
        super().__init__(framework, registry)
        self._timing = PipelineTiming(self._guarded)

    def install(self, module: str, patches: Patches) -> None:
        self._timing.install(module, patches)
        if module == PACKAGE:
            pipeline = if_imported(PIPELINE_MODULE, "Pipeline")
            patches.wrap_if_there(pipeline, "schedule_run", self._schedule)
            for method in OUTPUT_METHODS:
                if not patches.wrap_if_there(pipeline, method, self._take):
                    self.registry.connection.notice_once(f"Pipeline.{method} cannot be timed in this release of DALI.")
        for kind in iterator_classes(module):
            base = None if "__iter__" in vars(kind) else if_imported(BASE_ITERATOR_MODULE, "_DaliBaseIterator")
            self.time_calls(patches, kind, made_by=base)

    def timed(self, loader: Any, is_new: bool = False) -> TimedLoader | None:
        if self._known(loader) is None and not self.registry.connection.lost and is_called_from(_INSIDE_AN_ITERATOR):
            return None
        return super().timed(loader, is_new)

    def count(self, batch: Any) -> int:
        return count_batch(batch)

    def describe(self, loader: Any, stages: Stages) -> None:
        if (samples := samples_in_each_batch(loader)) and (timed := self._known(loader)):
            timed.meter.count = lambda _: samples
        self._timing.describe(loader, stages)

    def _guarded(self, action: Callable[[], object]) -> None:
        self.registry.connection.guarded(action)

    @transparent
    def _take(self, original: Any, pipeline: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`run` builds a pipeline that the job has not, and only then are its stages known."""
        if self._thread.is_inside:
            return original(pipeline, *args, **kwargs)
        was_built = is_built(pipeline)
        take = partial(original, **kwargs) if kwargs else original  # An input may be named `loader`.
        outputs = self.call(take, pipeline, *args)
        if not was_built and (timed := self._known(pipeline)):
            self._guarded(timed.describe_stages)
        return outputs

    @transparent
    def _schedule(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        """The job waits in it for the external sources, so its time belongs to the next batch."""
        timed = None if self._thread.is_inside else self._known(pipeline)
        if timed is None:
            return original(pipeline, *args, **kwargs)
        began = timed.meter.in_call_since = perf_counter_ns()
        try:
            return original(pipeline, *args, **kwargs)
        finally:
            timed.meter.in_call_since = None
            timed.meter.owed_ns += perf_counter_ns() - began
