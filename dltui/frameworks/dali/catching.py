"""Stopping a command at its DALI pipeline, or at the iterator through which it reads that."""

from __future__ import annotations

import random
import weakref
from functools import partial
from typing import Any

from dltui.frameworks.catching import Catcher, Catching
from dltui.frameworks.contract import Framework
from dltui.frameworks.dali.calls import is_called_from, is_pipeline, iterator_classes, pipelines_of
from dltui.frameworks.dali.held import HeldDali, Reading
from dltui.frameworks.dali.spec import (
    BASE_ITERATOR_MODULE,
    FUNCTION_MODULE,
    ITERATORS,
    OUTPUT_METHODS,
    PACKAGE,
    PIPELINE_MODULE,
    SOURCE_MODULE,
    WORKER_MODULE,
)
from dltui.frameworks.held import HeldLoader
from dltui.probe.job.naming import Origin
from dltui.probe.safety.inspecting import attributes, if_imported
from dltui.probe.safety.patching import Patches, transparent

_CALLS_THE_USER = (SOURCE_MODULE, FUNCTION_MODULE, WORKER_MODULE)
_TAKES_BATCHES_ITSELF = (f"{BASE_ITERATOR_MODULE}:reset", *(f"{module}:__init__" for module in ITERATORS))


class DaliCatching(Catching):
    def __init__(self, framework: Framework, catcher: Catcher) -> None:
        super().__init__(framework, catcher)
        self._origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()
        self._reading: Reading | None = None
        """That of the last call, as the catcher keeps only a weak reference to it."""

    def install(self, module: str, patches: Patches) -> None:
        if module == PACKAGE:
            pipeline = if_imported(PIPELINE_MODULE, "Pipeline")
            patches.wrap_if_there(pipeline, "__init__", self._make)
            for method in OUTPUT_METHODS:
                patches.wrap_if_there(pipeline, method, partial(self._read, method))
        if module == BASE_ITERATOR_MODULE:
            patches.wrap_if_there(if_imported(module, "_DaliBaseIterator"), "__iter__", partial(self._read, "__next__"))
        for kind in iterator_classes(module):
            patches.wrap_if_there(kind, "__next__", partial(self._read, "__next__"))

    def is_in_a_worker(self) -> bool:
        return is_called_from(_CALLS_THE_USER)

    def held(self, loader: Any, name: str) -> HeldLoader:
        origins = filter(None, map(self._origins.get, pipelines_of(loader.loader)))
        return HeldDali(loader, name, next((origin.line for origin in origins), None))

    @transparent
    def _make(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        original(pipeline, *args, **kwargs)
        self._origins[pipeline] = Origin.here(PACKAGE)
        # DALI would seed itself in native code. `verify` makes Python's unseeded generators repeat, so one stands in.
        if self.catcher.examines and attributes(pipeline).get("_seed", 0) in (None, -1):
            pipeline._seed = random.Random().getrandbits(31)

    @transparent
    def _read(self, method: str, original: Any, loader: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A pipeline that is given its input with each call cannot be read without the script."""
        is_fed = is_pipeline(loader) and method == "run" and kwargs
        if self._is_in_a_call or not self.catcher.is_looking or is_fed or is_called_from(_TAKES_BATCHES_ITSELF):
            return original(loader, *args, **kwargs)
        reading = self._reading = Reading(loader, method)
        result = self._offer_and_call(reading, original, loader, *args, **kwargs)
        self.catcher.note_reading(self, reading, loader)
        return result
