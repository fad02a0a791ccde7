"""Importing the user's code as their own script would see it."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from dltui.guard.scripts import ScriptImport
from dltui.workloads import UsageError

_MOST_LOCAL_MODULES = 20


def _place(where: str) -> tuple[Path, str]:
    """The folder to import from, and the module's name. A file inside a package keeps its relative imports."""
    if not where.endswith(".py"):
        return Path.cwd(), where
    file = Path(where).absolute()
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


def _import_name(where: str) -> str:
    """A library may hold a file's own name, as with `random.py`, or it may be no module name at all."""
    root, name = _place(where)
    if not where.endswith(".py"):
        return name
    taken = sys.modules.get(name.partition(".")[0])
    stem = Path(where).stem
    is_free = taken is None or str(getattr(taken, "__file__", "")).startswith(str(root))
    if is_free and "." not in stem:
        return name
    return f"user_{stem.replace('.', '_')}"


def _spec_of(where: str, script: ScriptImport) -> ModuleSpec:
    if script.module_name != _place(where)[1]:
        spec = importlib.util.spec_from_file_location(script.module_name, Path(where).absolute())
        assert spec is not None
        return script.take_over(spec)
    with script.awaited():  # Its package is imported first, and may import it.
        spec = importlib.util.find_spec(script.module_name)
    if spec is None:
        raise ModuleNotFoundError(f"No module named '{script.module_name}'", name=script.module_name)
    return spec


def _import(where: str, script: ScriptImport) -> ModuleType:
    """`import` would hold the module's lock, and a pool that the script starts would wait for it for ever."""
    spec = _spec_of(where, script)
    if not isinstance(spec.loader, ScriptImport):
        return importlib.import_module(spec.name)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        script.exec_module(module)
    except BaseException:
        sys.modules.pop(spec.name, None)
        raise
    package, _, name = spec.name.rpartition(".")
    if package:
        setattr(sys.modules[package], name, module)
    return sys.modules[spec.name]


def find_target(source: str, afresh: bool, warn: Callable[[str], None]) -> Any:
    where, _, name = source.rpartition(":")
    root, module_name = _place(where)
    is_file = where.endswith(".py")
    folders = dict.fromkeys(map(str, (root, Path(where).absolute().parent if is_file else root)))
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders), os.getcwd()]
    importlib.invalidate_caches()
    if afresh and str(getattr(sys.modules.get(module_name), "__file__", "")).startswith(str(root)):
        del sys.modules[module_name]
    script = ScriptImport(_import_name(where), name)
    try:
        module = _import(where, script)
    except ModuleNotFoundError as error:
        if not is_file and f"{where}.".startswith(f"{error.name}."):
            raise UsageError(f"no module named '{where}'") from None
        raise
    stopped_at = script.interruption.place
    try:
        target = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        if stopped_at:
            raise UsageError(
                f"importing {os.path.basename(where)} began to train at {stopped_at} before it had set '{name}', and "
                "was stopped; put the training under `if __name__ == '__main__':`"
            ) from None
        own = (key for key, value in vars(module).items() if key[0] != "_" and not isinstance(value, ModuleType))
        raise UsageError(f"{where}: {UsageError.unknown('name', name, own)}") from None
    if stopped_at:
        warn(f"{os.path.basename(where)} would train from {stopped_at} on, so it was run only up to there.")
        script.repeat_in_children()
    return target


def may_need_torch(source: str) -> bool:
    """False only for a file that imports the standard library alone and defines no dataset."""
    try:
        nodes = list(ast.walk(ast.parse(Path(source.rpartition(":")[0]).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return True
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    indexed = any(isinstance(node, ast.FunctionDef) and node.name == "__getitem__" for node in nodes)
    return indexed or any(name.partition(".")[0] not in {*sys.stdlib_module_names, "dltui"} for name in imported)


def leading_libraries(source: str) -> list[str]:
    """The libraries that the user's module imports before it does anything else.

    Importing those ahead of time changes nothing for the user's code, and spares each trial the seconds.
    """
    where = source.rpartition(":")[0]
    root, module_name = _place(where)
    folders = [str(root), str(Path(where).absolute().parent)]
    libraries: list[str] = []
    seen: set[Path] = set()

    def visit(name: str) -> bool:
        """Whether the module holds nothing but imports and definitions."""
        if importlib.machinery.PathFinder.find_spec(name.partition(".")[0], folders) is None:
            libraries.append(name)
            return True
        stems = [Path(folder, *name.split(".")) for folder in folders]
        files = (file for stem in stems for file in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"))
        file = next((file for file in files if file.is_file()), None)
        if file is None or file in seen or len(seen) >= _MOST_LOCAL_MODULES:
            return file in seen
        seen.add(file)
        for statement in ast.parse(file.read_bytes()).body:
            if isinstance(statement, ast.Import):
                imported = [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom) and not statement.level:
                imported = [statement.module or ""]
            elif isinstance(statement, (ast.FunctionDef, ast.ClassDef)) or (
                isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            ):
                continue
            else:
                return False
            if not all(map(visit, imported)):
                return False
        return True

    visit(module_name)
    return [name for name in libraries if name != module_name]
