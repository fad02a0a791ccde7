"""Changing a library once it is imported, without importing it, and changing it back."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._originals: list[tuple[Any, str, Any]] = []
        self._awaited: dict[str, Callable[[], None]] = {}

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Replace a class's method or a module's function by `around(original, ...)`."""
        original = vars(owner)[name]

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        setattr(owner, name, replacement)
        self._originals.append((owner, name, original))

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
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Announcer(spec.loader, lambda: self._awaited.pop(name, lambda: None)())  # type: ignore[assignment]
        return spec

    def undo(self) -> None:
        self._awaited.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self._originals:
            setattr(*self._originals.pop())


class _Announcer:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, then: Callable[[], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then()
