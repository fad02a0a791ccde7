"""Watching the tf.data iterators that a job reads from Python."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable
from functools import partial
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.hooks import Hooks
from dltui.frameworks.stages import Stages
from dltui.frameworks.tfdata.pipeline import Pipeline
from dltui.frameworks.tfdata.python_calls import PythonCalls
from dltui.frameworks.tfdata.situation import is_eager, origin_here
from dltui.frameworks.tfdata.spec import DATASETS, ITERATORS
from dltui.frameworks.timed_loader import TimedLoader
from dltui.probe.job.naming import Origin
from dltui.probe.job.registry import Registry
from dltui.probe.measure import stack_marks
from dltui.probe.safety.frames import users_frame
from dltui.probe.safety.inspecting import if_imported
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.safety.source import SourceLine

_IN_A_GRAPH = (
    "A tf.data iterator is read inside a tf.function, where its calls cannot be timed. "
    "Keras 3 reads it from Python with steps_per_execution=1."
)


class TfDataHooks(Hooks):
    loads_in_background = True

    def __init__(self, framework: Framework, registry: Registry) -> None:
        super().__init__(framework, registry)
        self._made_at: weakref.WeakKeyDictionary[Any, SourceLine] = weakref.WeakKeyDictionary()
        self._pipelines: weakref.WeakKeyDictionary[Any, Pipeline] = weakref.WeakKeyDictionary()
        self._python_calls = PythonCalls()
        self._fetched = threading.local()
        self._newest: TimedLoader | None = None
        """The loader that was opened last, until it is said to be read in a graph."""

    def install(self, module: str, patches: Patches) -> None:
        iterator, dataset = if_imported(ITERATORS, "OwnedIterator"), if_imported(DATASETS, "DatasetV2")
        optional = if_imported("tensorflow.python.data.ops.optional_ops", "_OptionalImpl")
        functions = if_imported("tensorflow.python.ops.script_ops", "FuncRegistry")
        if not patches.wrap_if_there(iterator, "__next__", self._next):
            raise TypeError("tf.data is not watched, as this TensorFlow has no OwnedIterator.__next__")
        patches.wrap_if_there(iterator, "get_next", self._next)
        if patches.wrap_if_there(optional, "get_value", self._value):
            patches.wrap_if_there(iterator, "get_next_as_optional", self._next_optional)
        self._iterators += (iterator,)
        patches.wrap_if_there(dataset, "__iter__", self._iterate)
        patches.wrap_if_there(dataset, "__init__", self._make)
        patches.wrap_if_there(functions, "__call__", self._python_calls.call)
        stack_marks.background_loaders.add("tensorflow.python.data")

    def origin(self) -> Origin:
        return origin_here()

    def describe(self, loader: Any, stages: Stages) -> None:
        self._newest = self._known(loader)
        pipeline = self._pipelines[loader] = Pipeline(stages, self._python_calls)
        pipeline.describe(loader, self._made_at)

    def let_go(self) -> None:
        self._pipelines.clear()
        self._newest = None

    @transparent
    def _make(self, original: Any, dataset: Any, *args: Any, **kwargs: Any) -> None:
        original(dataset, *args, **kwargs)
        self.registry.connection.guarded(partial(self._note_line, dataset))

    def _note_line(self, dataset: Any) -> None:
        frame = users_frame()
        if frame and is_eager() and isinstance(dataset, Hashable):
            self._made_at[dataset] = SourceLine.of(frame)

    @transparent
    def _iterate(self, original: Any, dataset: Any) -> Any:
        return self._open(original, dataset) if is_eager() else original(dataset)

    @transparent
    def _next(self, original: Any, iterator: Any) -> Any:
        return self.call(original, iterator) if self._prepare(iterator) else original(iterator)

    def _prepare(self, iterator: Any) -> bool:
        """Returns whether this read gives a batch now."""
        guarded = self.registry.connection.guarded
        if not is_eager():
            if timed := self._newest:
                self._newest = None
                guarded(partial(timed.reporter.notice, _IN_A_GRAPH))
            return False
        pipeline = self._pipelines.get(iterator)
        if pipeline and pipeline.is_due and not self.registry.connection.lost:
            guarded(partial(pipeline.read, iterator))
        return True

    @transparent
    def _next_optional(self, original: Any, iterator: Any) -> Any:
        """Keras waits here, and takes the batch out later. The wait counts for that call, so no operation is added."""
        timed = self.timed(iterator) if self._prepare(iterator) else None
        if timed is None:
            return original(iterator)
        try:
            began = timed.meter.in_call_since = perf_counter_ns()
            self._thread.is_inside = True
            optional = original(iterator)
        finally:
            timed.meter.in_call_since, self._thread.is_inside = None, False
        self._fetched.last = id(optional), weakref.ref(iterator), timed, perf_counter_ns() - began
        return optional

    @transparent
    def _value(self, original: Any, optional: Any, *args: Any, **kwargs: Any) -> Any:
        last = vars(self._fetched).pop("last", None)
        iterator = last[1]() if last and last[0] == id(optional) and is_eager() else None
        if last is None or iterator is None:
            return original(optional, *args, **kwargs)
        _, _, timed, timed.meter.owed_ns = last
        return self.call(transparent(lambda _: original(optional, *args, **kwargs)), iterator)
