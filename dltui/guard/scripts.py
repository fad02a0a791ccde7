"""Running a script for one of its names, and no further than to where it begins to train."""

from __future__ import annotations

import contextlib
import dis
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from dltui.frameworks.torch.spec import TORCH_MODULE
from dltui.guard.client import Guard
from dltui.guard.training import ALLOWED_PASSES, TrainingWatch, users_place
from dltui.probe.safety.frames import outward
from dltui.probe.safety.importing import ImportWatcher, spec_from_finders_after
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.guarding import IMPORT_VARIABLE


class _Interrupted(BaseException):
    """No `except Exception` in the script catches it."""


class Interruption:
    """Leaves the user's code where it would train. The handlers that run on the way out can write and start nothing."""

    def __init__(self) -> None:
        self.place: str | None = None
        """The line at which it happened, if it did."""

    def interrupt(self) -> NoReturn:
        if self.place is None:
            self.place = users_place()
            Guard.of_this_process().seal(True)
        raise _Interrupted

    @contextlib.contextmanager
    def before_training(self, allowed_passes: Callable[[], int] = lambda: ALLOWED_PASSES) -> Iterator[None]:
        watch = TrainingWatch(self.interrupt, allowed_passes)
        try:
            yield
        except (_Interrupted, Exception, SystemExit):
            if self.place is None:
                raise
        finally:
            watch.remove()
            if self.place is not None:
                Guard.of_this_process().seal(False)


class ScriptImport:
    """A finder that takes over the import of one module, and runs it only until its data loader is used."""

    def __init__(self, module: str, name: str) -> None:
        self.interruption = Interruption()
        self.module_name, self._name = module, name
        self._loader: Any = None
        self._namespace: dict[str, Any] = {}

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    def repeat_in_children(self) -> None:
        """A spawned worker imports the module again, to find the dataset's class."""
        os.environ[IMPORT_VARIABLE] = f"{self.module_name}:{self._name}"

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.module_name:
            return None
        spec = spec_from_finders_after(self, name, path, target)
        return spec and self.take_over(spec)

    def take_over(self, spec: ModuleSpec) -> ModuleSpec:
        if spec.loader is not None:
            self._loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._namespace = vars(module)
        patches, imports = Patches(), ImportWatcher()
        imports.when_imported(
            TORCH_MODULE, lambda: patches.wrap(sys.modules[TORCH_MODULE].DataLoader, "__iter__", self._opened)
        )
        try:
            with self.interruption.before_training(self._allowed_passes):
                self._loader.exec_module(module)
        finally:
            self._namespace = {}
            imports.stop()
            if patches.are_outermost:
                patches.undo()

    def _allowed_passes(self) -> int:
        """Once the wanted name is set, no more of the script is needed, so its first backward pass stops it."""
        if self._final_target() is None:
            return ALLOWED_PASSES
        return 0

    @transparent
    def _opened(self, original: Any, loader: Any) -> Any:
        """A loop over the wanted loader is training, with whatever library it computes."""
        target = self._final_target()
        if target is not None and (target is loader or target is loader.dataset):
            self.interruption.interrupt()
        return original(loader)

    def _final_target(self) -> Any:
        """What the name stands for, or None while the rest of the script may still set it or its fields."""
        first, *fields = self._name.split(".")
        top = [frame for frame in outward(sys._getframe()) if frame.f_globals is self._namespace]
        if not top or first not in self._namespace:
            return None
        ahead = (each for each in dis.get_instructions(top[-1].f_code) if each.offset > top[-1].f_lasti)
        for before, step in itertools.pairwise(ahead):
            if step.opname in ("STORE_NAME", "STORE_GLOBAL") and step.argval == first:
                return None
            if step.opname == "STORE_ATTR" and before.argval == first:
                return None
        target = self._namespace[first]
        for field in fields:
            target = getattr(target, field, None)
        return target
