"""Finding sources for the picker: datasets below the working directory, and the rest of a half-typed path."""

from __future__ import annotations

import ast
import contextlib
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from dltui.datasets.folders import is_junk, peek, suffix_of
from dltui.datasets.lerobot_names import is_dataset_folder
from dltui.sources.built_in import SUFFIXES

_SINGLE_FILES = SUFFIXES["shards"] | SUFFIXES["table"] | SUFFIXES["arrays"]
_MOST_FOUND = 60
_MOST_ENTRIES = 300
_DEPTH = 5
_PATIENCE_S = 20
_NOT_DATA = frozenset({"node_modules", "site-packages", "wandb", "lightning_logs", "docs"})


def _media_kind(files: list[str]) -> str | None:
    """The kind of most of these files. Labels and notes beside them do not count."""
    suffixes = [suffix for suffix in map(suffix_of, files) if suffix not in ("json", "txt")]
    for kind, own in SUFFIXES.items():
        matching = sum(suffix in own and suffix != "bin" for suffix in suffixes)  # Most .bin files are no data.
        if matching > len(suffixes) / 2:
            return kind
    return None


def _kind_of(folder: str, folders: list[str], files: list[str]) -> str | None:
    if is_dataset_folder(folder):
        return "lerobot"
    if kind := _media_kind(files):
        return kind
    classes = {_media_kind(peek(os.path.join(folder, name), _MOST_ENTRIES)[1]) for name in folders[:3]}
    splits = {"train", "val", "valid", "validation", "test"} & set(folders)
    if len(folders) > 1 and len(classes) == 1 and not splits:
        return classes.pop()
    return None


def find_datasets(cancelled: Callable[[], bool] = lambda: False, root: str = ".") -> Iterator[tuple[str, str]]:
    """Each dataset's path and kind, the nearest first."""
    pending = deque([(root, 0)])
    deadline = time.monotonic() + _PATIENCE_S
    found = 0
    while pending and found < _MOST_FOUND and time.monotonic() < deadline and not cancelled():
        folder, depth = pending.popleft()
        folders, files = peek(folder, _MOST_ENTRIES)
        if kind := _kind_of(folder, folders, files):
            found += 1
            yield os.path.normpath(folder), kind
        # Only the starting folder can be a dataset and hold others too.
        may_hold_more = not kind or (depth == 0 and kind != "lerobot")
        is_environment = "pyvenv.cfg" in files
        if may_hold_more and depth < _DEPTH and not is_environment:
            pending += ((os.path.join(folder, name), depth + 1) for name in folders if name not in _NOT_DATA)


def _names_in(file: str) -> list[str]:
    """The file is only read, never run."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source:
        statements = ast.parse(source.read(1 << 20)).body
        names = [each.name for each in statements if isinstance(each, (ast.FunctionDef, ast.ClassDef))]
        for statement in statements:
            if isinstance(statement, ast.Assign):
                names += [target.id for target in statement.targets if isinstance(target, ast.Name)]
        return [name for name in names if not name.startswith("_")]
    return []


def _defined_in(node: ast.AST, prefix: str = "") -> Iterator[str]:
    for each in ast.iter_child_nodes(node):
        if isinstance(each, ast.FunctionDef):
            yield prefix + each.name
        elif isinstance(each, ast.ClassDef):
            yield from _defined_in(each, f"{prefix}{each.name}.")
        else:
            yield from _defined_in(each, prefix)


def functions_in(file: str) -> list[str] | None:
    """Those of the module and of its classes. None if this Python cannot read the file."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source:
        return list(_defined_in(ast.parse(source.read())))
    return None


def _paths_starting_with(typed: str) -> list[str]:
    """Folders, Python files and files that are a dataset, each with the character that would follow it."""
    folder = typed[: typed.rfind(os.sep) + 1]
    paths = []
    with contextlib.suppress(OSError, ValueError), os.scandir(os.path.expanduser(folder) or ".") as entries:
        for entry in itertools.islice(entries, 20_000):
            path = folder + entry.name
            if not path.startswith(typed) or is_junk(entry.name):
                continue
            if entry.is_dir():
                paths.append(path + os.sep)
            elif entry.name.endswith(".py"):
                paths.append(path + ":")
            elif suffix_of(entry.name) in _SINGLE_FILES:
                paths.append(path)
    return paths


def completions(typed: str) -> list[str]:
    if not typed:
        return []
    file, colon, _ = typed.rpartition(":")
    if colon and file.endswith(".py"):
        candidates = [f"{file}:{name}" for name in _names_in(os.path.expanduser(file))]
    else:
        candidates = _paths_starting_with(typed)
    return sorted(each for each in candidates if each.startswith(typed))[:_MOST_FOUND]


def common_start(typed: str, candidates: Iterable[str]) -> str:
    matching = [each for each in candidates if each.startswith(typed) and each + os.sep != typed]
    return os.path.commonprefix(matching) or typed
