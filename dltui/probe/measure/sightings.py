"""What only a job's own process can tell of its surroundings: its imports, its variables and the files that it opens.

It looks only at what is in memory. The engine asks the storage about it.
"""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import attributes
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.surroundings import Import, Sightings

_MOST_OPENED_PER_REPORT = 32


def _text(value: Any) -> str | None:
    """torch's version is of a subclass of str."""
    return str.__str__(value) if issubclass(type(value), str) else None


def _own_variable(module: object, name: str) -> str | None:
    """Asking a lazy module for an attribute would import it."""
    if issubclass(type(module), ModuleType):
        return _text(attributes(module).get(name))
    return None


def _import_of(name: str, modules: dict[str, ModuleType]) -> Import | None:
    """An installed package is told by its topmost module that has a file, and the user's code by every module."""
    file = _own_variable(modules[name], "__file__")
    if not file or not os.path.isabs(file) or name.partition(".")[0] == "dltui":
        return None
    is_top = not _own_variable(modules.get(name.rpartition(".")[0]), "__file__")
    is_own = is_users(file)
    if not is_own and (not is_top or name.partition(".")[0] in sys.stdlib_module_names):
        return None
    version = _own_variable(modules[name], "__version__") if is_top else None
    return {"module": name, "file": file, "version": version, "is_users": is_own}


class _Sighted:
    """What this process has yet to tell. A forked worker inherits it, and so tells only of its own imports."""

    def __init__(self) -> None:
        self.told: set[str] = set()
        self.module_count = 0
        self.opened: list[str] = []

    def new_imports(self) -> list[Import]:
        if len(sys.modules) == self.module_count:
            return []
        modules = sys.modules.copy()
        names = [name for name in modules.keys() - self.told if type(name) is str]
        found = [each for name in names if (each := _import_of(name, modules))]
        self.told.update(names)
        self.module_count = len(modules)
        return found


_sighted = _Sighted()


def note_opened(path: str) -> None:
    """The loading has opened this file."""
    if len(_sighted.opened) < _MOST_OPENED_PER_REPORT:
        _sighted.opened.append(path)


def opened_lately() -> list[str]:
    """The files that have yet to be told of."""
    return _sighted.opened[:]


def tell_of_process(reporter: Reporter) -> None:
    """Call it as the process's first loader begins, which is the same point in every run."""
    _sighted.told = set()
    _sighted.module_count = 0
    record: Sightings = {"type": "sightings", "pid": os.getpid(), "imports": _sighted.new_imports(), "opened": []}
    record["python"] = sys.version.split()[0]
    with ignoring(Exception):  # Another thread may be changing the environment.
        record["environment"] = dict(os.environ)
    reporter.emit(record)


class SightingsGauge:
    """Tells of later imports, and of the files that the loading has opened."""

    def __init__(self, reporter: Reporter) -> None:
        reporter.gauges.append(self)

    def sample(self) -> None:
        pass

    def report(self, reporter: Reporter) -> None:
        opened, _sighted.opened = _sighted.opened, []
        imports = _sighted.new_imports()
        if imports or opened:
            reporter.emit({"type": "sightings", "pid": os.getpid(), "imports": imports, "opened": opened})
