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
from dltui.frameworks.tfdata import replicas
from dltui.frameworks.tfdata.pipeline import Pipeline
from dltui.frameworks.tfdata.python_calls import PythonCalls
from dltui.frameworks.tfdata.situation import is_eager, is_tracing_a_stage, origin_here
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
    "The job reads tf.data inside a tf.function, where its calls cannot be timed. "
    "Pass that function a batch instead, as Keras 3 does with steps_per_execution=1."
)


class TfDataHooks(Hooks):
    loads_in_background = True

    def __init__(self, framework: Framework, registry: Registry) -> None:
        super().__init__(framework, registry)
        self._made_at: weakref.WeakKeyDictionary[Any, SourceLine] = weakref.WeakKeyDictionary()
        self._pipelines: weakref.WeakKeyDictionary[Any, Pipeline] = weakref.WeakKeyDictionary()
        self._python_calls = PythonCalls()
        self._fetched = threading.local()
        self._reads_in_a_graph = self._has_replicas = False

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
        patches.wrap_if_there(dataset, "reduce", self._reduce)
        patches.wrap_if_there(if_imported(ITERATORS, "IteratorSpec"), "_to_components", self._hand_to_graph)
        patches.wrap_if_there(functions, "__call__", self._python_calls.call)
        self._watch_strategies(patches)
        stack_marks.background_loaders.add("tensorflow.python.data")

    def _watch_strategies(self, patches: Patches) -> None:
        iterator = if_imported(replicas.INPUTS, "DistributedIteratorBase")
        if not patches.wrap_if_there(iterator, "__next__", self._next):
            return
        self._iterators += (iterator,)
        patches.wrap_if_there(iterator, "get_next", self._next)
        patches.wrap_if_there(iterator, "get_next_as_optional", self._next_optional)
        for dataset in ("DistributedDataset", "DistributedDatasetsFromFunction"):
            patches.wrap_if_there(if_imported(replicas.INPUTS, dataset), "__iter__", self._iterate)
        spec = if_imported(replicas.INPUTS, "DistributedIteratorSpec")
        patches.wrap_if_there(spec, "_to_components", self._hand_to_graph)

    def timed(self, loader: Any, is_new: bool = False) -> TimedLoader | None:
        """dltui may have come in the middle of a strategy's call, which then goes on to its other devices."""
        is_unknown = not (self._thread.is_inside or self.registry.connection.lost or self._known(loader))
        if is_unknown and replicas.is_reading_for_a_device():
            return None
        return super().timed(loader, is_new)

    def count(self, batch: Any) -> int:
        return replicas.count_on_all_devices(batch) if self._has_replicas else super().count(batch)

    def origin(self) -> Origin:
        return origin_here()

    def describe(self, loader: Any, stages: Stages) -> None:
        if self._reads_in_a_graph:
            self._tell_of_graph()
        if replicas.is_distributed(loader):
            self._has_replicas, stages.unexposed = True, replicas.UNEXPOSED
            return
        pipeline = self._pipelines[loader] = Pipeline(stages, self._python_calls)
        pipeline.describe(loader, self._made_at)

    def let_go(self) -> None:
        self._pipelines.clear()
        self._reads_in_a_graph = False

    def _note_read_in_graph(self) -> None:
        if not (self._reads_in_a_graph or is_tracing_a_stage()):
            self._reads_in_a_graph = True
            self._tell_of_graph()

    def _tell_of_graph(self) -> None:
        """The loaders that are timed then tell only a part of the job's waits."""
        self.registry.connection.notice_once(_IN_A_GRAPH)
        for each in self.registry.loaders:
            each.reporter.tell_of(traits={"has_untimed_reads": True})

    @transparent
    def _reduce(self, original: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """AutoGraph turns a loop over a dataset into this."""
        if not is_eager():
            self.registry.connection.guarded(self._note_read_in_graph)
        return original(dataset, *args, **kwargs)

    @transparent
    def _hand_to_graph(self, original: Any, spec: Any, iterator: Any) -> Any:
        """It runs at each call of a tf.function that takes an iterator, even one that was traced before dltui came."""
        connection = self.registry.connection
        # Once the session is lost, `timed` takes the hooks out.
        if (connection.lost or not self._reads_in_a_graph) and is_eager() and self.timed(iterator):
            connection.guarded(self._note_read_in_graph)
        return original(spec, iterator)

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
    def _next(self, original: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        if self._prepare(iterator):
            return self.call(original, iterator, *args, **kwargs)
        return original(iterator, *args, **kwargs)

    def _prepare(self, iterator: Any) -> bool:
        """Returns whether this read gives a batch now."""
        guarded = self.registry.connection.guarded
        if not is_eager():
            guarded(self._note_read_in_graph)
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
