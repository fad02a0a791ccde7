"""Importing inside a user's process. This runs before the user's script, so it uses built-in modules alone."""

from __future__ import annotations

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_MACHINERY, _PATHS = sys.modules["_frozen_importlib"], sys.modules["_frozen_importlib_external"]
_ENDINGS = (".py", ".pyc", *_PATHS.EXTENSION_SUFFIXES)
_TRIED_BY_THE_LIBRARY = ("org",)  # `copy` and `pickle` look for Jython
# torch does not import these, so a project may have files of these names in a folder that it adds to its path later.
_NEVER_KEPT = ("resource",)


def _standard_folders() -> list[str]:
    return [os.path.dirname(os.__file__), *(each for each in sys.path if str(each).endswith("lib-dynload"))]


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def _project_may_have(name: str) -> bool:
    """Whether a folder ahead of the standard library has such a module, by the listings that Python keeps."""
    standard = _standard_folders()
    for entry in sys.path:
        if entry in standard:
            return False
        if type(entry) is not str:
            continue
        listing = getattr(sys.path_importer_cache.get(entry or _working_folder()), "_path_cache", None)
        if listing is None:
            # The job has imported nothing through this folder yet. Bare, its `import dltui` would have listed it.
            if _PATHS.PathFinder.find_spec(name, [entry]):
                return True
        elif name in listing or any(name + ending in listing for ending in _ENDINGS):
            return True
    return False


class _StandardLibraryOnly:
    """For one thread, finds the standard library's modules without searching the job's path, whose storage may hang."""

    def __init__(self) -> None:
        self.overruled: set[str] = set()
        self._thread = _thread.get_ident()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_standard = name in sys.stdlib_module_names or name in _TRIED_BY_THE_LIBRARY
        if not is_standard or _thread.get_ident() != self._thread:
            return None
        if _MACHINERY.BuiltinImporter.find_spec(name) or _MACHINERY.FrozenImporter.find_spec(name):
            return None
        spec: ModuleSpec | None = _PATHS.PathFinder.find_spec(name, _standard_folders())
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name not in _NEVER_KEPT and _project_may_have(name):
            self.overruled.add(name)
        return spec


def _take_modules(packages: set[str]) -> dict[str, ModuleType]:
    names = [name for name in tuple(sys.modules) if name.partition(".")[0] in packages] if packages else []
    return {name: sys.modules.pop(name) for name in names}


def _names_that_the_project_holds() -> set[str]:
    folders, modules = tuple(_standard_folders()), dict(sys.modules)
    specs = {
        name: vars(modules[name]).get("__spec__")
        for name in sys.stdlib_module_names
        if type(modules.get(name)) is type(sys)
    }
    return {name for name, spec in specs.items() if spec and spec.has_location and not spec.origin.startswith(folders)}


def import_apart_from_project(module: str) -> ModuleType:
    """Import a module of dltui's. If the project has a `resource.py` of its own, say, each side gets its own file."""
    if module not in sys.modules:
        finder, projects_own = _StandardLibraryOnly(), _take_modules(_names_that_the_project_holds())
        unwanted = {name for name in _NEVER_KEPT if name not in sys.modules}
        sys.meta_path.insert(0, finder)
        try:
            __import__(module)
        finally:
            sys.meta_path.remove(finder)
            _take_modules(finder.overruled | unwanted)
            sys.modules.update(projects_own)
    __import__(module)  # waits, if another thread is still importing it
    return sys.modules[module]


def spec_from_finders_after(own: Any, name: str, path: Any, target: Any) -> ModuleSpec | None:
    """The finders ahead of `own` are left out, as one of them may be the one that is asking."""
    later = (finder for finder in sys.meta_path[sys.meta_path.index(own) + 1 :] if hasattr(finder, "find_spec"))
    return next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)


class ImportWatcher:
    """Runs an action once the user's code has imported a library, without importing it."""

    def __init__(self) -> None:
        self._awaited: dict[str, Callable[[], None]] = {}

    def when_imported(self, module: str, then: Callable[[], None]) -> None:
        """`then` must not raise."""
        if module in sys.modules:
            then()
            return
        self._awaited[module] = then
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._awaited:
            return None
        spec = spec_from_finders_after(self, name, path, target)
        if spec is not None and spec.loader is not None:
            spec.loader = _AnnouncingLoader(spec.loader, lambda: self._awaited.pop(name, lambda: None)())  # type: ignore[assignment]
        return spec

    def stop(self) -> None:
        self._awaited.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)


class _AnnouncingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, then: Callable[[], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then()
