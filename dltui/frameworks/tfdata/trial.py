"""Timing the stages of a tf.data pipeline in a profile's trial."""

from __future__ import annotations

import threading
import weakref
from functools import partial
from typing import Any

from dltui.frameworks.stages import Stages
from dltui.frameworks.tfdata.pipeline import Pipeline
from dltui.frameworks.tfdata.python_calls import PythonCalls
from dltui.frameworks.tfdata.situation import is_eager
from dltui.frameworks.tfdata.spec import ITERATORS, TfData
from dltui.frameworks.timed_loader import traits_of
from dltui.frameworks.trial_hooks import TrialHooks
from dltui.probe.measure import stack_marks
from dltui.probe.safety.inspecting import if_imported
from dltui.probe.safety.patching import Patches, transparent


class TfDataTrialHooks(TrialHooks):
    _iterator: weakref.ref[Any] | None = None
    _stages: Stages | None = None
    _pipeline: Pipeline | None = None

    def install(self, module: str, patches: Patches) -> None:
        self._calls, self._consumer = PythonCalls(), threading.get_ident()
        patches.wrap_if_there(if_imported(ITERATORS, "OwnedIterator"), "__next__", self._next)
        patches.wrap_if_there(
            if_imported("tensorflow.python.ops.script_ops", "FuncRegistry"), "__call__", self._calls.call
        )
        stack_marks.background_loaders.add("tensorflow.python.data")

    @transparent
    def _next(self, original: Any, iterator: Any) -> Any:
        if threading.get_ident() == self._consumer and is_eager():
            self.reporter.connection.guarded(partial(self._read, iterator))
        return original(iterator)

    def _read(self, iterator: Any) -> None:
        if self._iterator is None or self._iterator() is not iterator:
            self._iterator = weakref.ref(iterator)
            if self._stages:
                self._stages.close()
            self.reporter.tell_of(traits={**traits_of(TfData()), "loads_in_background": True})
            self._stages = Stages(self.reporter).watch()
            self._pipeline = Pipeline(self._stages, self._calls)
            self._pipeline.describe(iterator, {})
        if self._pipeline and self._pipeline.is_due:
            self._pipeline.read(iterator)
