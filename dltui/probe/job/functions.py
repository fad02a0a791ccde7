"""`dltui run --watch`: timing a function of an unedited job as if it were a loader.

A module's function is replaced as soon as the module has been imported. A script's has no such moment, so a thread
looks for it until the script has defined it. The first calls may go untimed.
"""

from __future__ import annotations

import functools
import inspect
import operator
import os
import sys
import threading
from collections.abc import Callable, Sequence
from time import monotonic, perf_counter_ns, sleep
from types import FunctionType, MethodType
from typing import Any

from dltui.model.loader_names import TRAINING, LoaderName
from dltui.probe.job.job_probe import probe_of_this_process
from dltui.probe.job.naming import role_in
from dltui.probe.job.stand_in import stand_in, timed_call
from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import this_process
from dltui.probe.safety.bytecode import lookups_on
from dltui.probe.safety.compiling import compiler
from dltui.probe.safety.frames import users_frame
from dltui.probe.safety.importing import ImportWatcher
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import Patches, hide_hooks, transparent
from dltui.probe.safety.threads import start_unseen_thread

_LOOK_EVERY_S, _NAMELESS_S = 0.01, 5
_SCRIPTS = ("__main__", "__mp_main__")


class _Function:
    def __init__(self, place: str, role: str | None = None) -> None:
        self._role = role
        self.file, _, self._name = place.rpartition(":")
        self._loaders: dict[tuple[int, str], WatchedLoader | None] = {}

    def is_in(self, module: Any) -> bool:
        """Told by names alone, since following a link would ask storage that may hang."""
        own = attributes(module)
        file, (folder, base) = own.get("__file__"), os.path.split(self.file)
        if type(file) is not str or os.path.basename(file) != base:
            return False
        # Python has followed the links to a script itself, and has put its real folder on the path.
        is_script = own.get("__name__") in _SCRIPTS and folder in sys.path
        imported_as = attributes(own.get("__spec__")).get("name")
        return is_script or os.path.normpath(file) == self.file or imported_as in _module_names(self.file)

    def wrap(self, module: Any) -> bool:
        """Whether it has been defined."""
        owner, (*classes, name) = module, self._name.split(".")
        for each in classes:
            owner = vars(owner).get(each, sys)
        if type(vars(owner).get(name)) is not FunctionType or owner is sys:
            return False
        Patches().wrap(owner, name, self._call)
        return True

    def _loader(self, arguments: Sequence[Any]) -> WatchedLoader | None:
        """`get_batch("val")` is another loader than `get_batch("train")`."""
        role = self._role or role_in(
            [*(each for each in arguments if type(each) is str and len(each) < 16), self._name]
        )
        if role is None and "." in self._name:  # each instance is a loader, and the caller's line says which
            caller = users_frame()
            role = caller and role_in(owner for owner, _ in lookups_on(caller.f_code, caller.f_lineno))
        role = role or TRAINING
        if (key := (os.getpid(), role)) not in self._loaders and (probe := probe_of_this_process()):
            place = f"{self._name}, {os.path.basename(self.file)}"
            identity = Identity(str(LoaderName(role, place)), place, "function")
            loader = self._loaders[key] = probe.registry.find_or_add(
                WatchedLoader, identity.name, lambda _: True, identity
            )
            if loader:
                loader.announce({}, Warmup.usual())
        return self._loaders.get(key)

    @transparent
    def _call(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        found: list[WatchedLoader | None] = [None]
        if not (compiler.is_tracing() or this_process.is_worker) and (probe := probe_of_this_process()):
            probe.registry.connection.guarded(lambda: found.append(self._loader([*args, *kwargs.values()])))
        loader = found[-1]
        if loader is None or threading.get_ident() in loader.reporter.busy:
            return original(*args, **kwargs)
        if inspect.isgeneratorfunction(original):
            loader.reporter.connection.guarded(lambda: loader.opened(perf_counter_ns()))
            return stand_in(original(*args, **kwargs), loader)
        return timed_call(loader, functools.partial(original, *args, **kwargs))


class _TimedFunction:
    """Like the user's function, it has a name, becomes a method in a class, and can be pickled."""

    __slots__ = ("__dict__", "__weakref__", "_function", "_timing")

    def __init__(self, function: Callable[..., Any], timing: _Function) -> None:
        self._function, self._timing = function, timing
        functools.update_wrapper(self, function)

    @transparent
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._timing._call(self._function, *args, **kwargs)
        except BaseException as error:
            hide_hooks(error)
            raise

    def __get__(self, instance: object, kind: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A copy is the user's own function. Where this has taken its name, as a decorator does, it goes by that."""
        name = self._function.__qualname__
        found: object = sys.modules.get(self._function.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (operator.getitem, ((self._function,), 0))


_given: dict[str, _Function] = {}


def timed_function(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """For `dltui.watch`, which a loop may call with a new lambda at every step. Those of one name are one loader."""
    if name not in _given:
        code = function.__code__
        _given[name] = _Function(f"{code.co_filename}:{code.co_name}", name)
    return _TimedFunction(function, _given[name])


def _await_in_script(function: _Function) -> None:
    """Under `-m`, and in a spawned process, the script's name is known only after a while."""
    began = monotonic()
    while True:
        scripts = [sys.modules.get(name) for name in _SCRIPTS]
        if own := [each for each in scripts if function.is_in(each)]:
            if any(map(function.wrap, own)):
                return
        elif "__file__" in attributes(scripts[0]) or monotonic() - began > _NAMELESS_S:
            return
        sleep(_LOOK_EVERY_S)


def _module_names(file: str) -> list[str]:
    parts = file.removesuffix(".py").removesuffix(f"{os.sep}__init__").split(os.sep)
    return [".".join(parts[at:]) for at in range(1, len(parts)) if all(map(str.isidentifier, parts[at:]))]


def _wrap_if_its(function: _Function, name: str) -> None:
    if function.is_in(module := sys.modules.get(name)):
        function.wrap(module)


def watch_functions(places: Sequence[str]) -> None:
    for function in map(_Function, places):
        imports = ImportWatcher()
        for name in _module_names(function.file):
            imports.when_imported(name, functools.partial(_wrap_if_its, function, name))
        start_unseen_thread(functools.partial(_await_in_script, function))
