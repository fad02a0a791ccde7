"""Finding sources for the picker: datasets below the working directory, and the rest of a half-typed path."""

from __future__ import annotations

import ast
import contextlib
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from dltui.datasets.detection import FORMATS
from dltui.datasets.folders import is_junk, suffix_of
from dltui.datasets.lerobot_names import is_dataset_folder

_SINGLE_FILES = {each for kind in ("shards", "table", "arrays") for own in FORMATS[kind].values() for each in own}
_MOST_FOUND = 60
_MOST_ENTRIES = 300
_DEPTH = 5
_PATIENCE_S = 20
_NOT_DATA = frozenset({"node_modules", "site-packages", "wandb", "lightning_logs", "docs"})


def _peek(folder: str) -> tuple[list[str], list[str]]:
    """Some of a folder's subfolders and files: it may hold millions."""
    folders, files = list[str](), list[str]()
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in itertools.islice(entries, _MOST_ENTRIES):
            if not is_junk(entry.name):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), files


def _media_kind(files: list[str]) -> str | None:
    for kind, formats in FORMATS.items():
        suffixes = frozenset().union(*formats.values()) - {"json", "bin", "txt"}  # most such files are no data
        if 2 * sum(suffix_of(name) in suffixes for name in files) > sum(
            suffix_of(name) not in ("json", "txt") for name in files
        ):
            return kind
    return None


def _kind_of(folder: str, folders: list[str], files: list[str]) -> str | None:
    if is_dataset_folder(folder):
        return "lerobot"
    if kind := _media_kind(files):
        return kind
    classes = {_media_kind(_peek(os.path.join(folder, name))[1]) for name in folders[:3]}
    splits = {"train", "val", "valid", "validation", "test"} & set(folders)
    return classes.pop() if len(folders) > 1 and len(classes) == 1 and not splits else None


def find_datasets(cancelled: Callable[[], bool] = lambda: False, root: str = ".") -> Iterator[tuple[str, str]]:
    """Each dataset's path and kind, the nearest first."""
    pending, deadline, found = deque([(root, 0)]), time.monotonic() + _PATIENCE_S, 0
    while pending and found < _MOST_FOUND and time.monotonic() < deadline and not cancelled():
        folder, depth = pending.popleft()
        folders, files = _peek(folder)
        if kind := _kind_of(folder, folders, files):
            found += 1
            yield os.path.normpath(folder), kind
        if (not kind or (depth == 0 and kind != "lerobot")) and depth < _DEPTH and "pyvenv.cfg" not in files:
            pending += ((os.path.join(folder, name), depth + 1) for name in folders if name not in _NOT_DATA)


def _names_in(file: str) -> list[str]:
    """The file is only read, never run."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source:
        statements = ast.parse(source.read(1 << 20)).body
        names = [each.name for each in statements if isinstance(each, (ast.FunctionDef, ast.ClassDef))]
        targets = (target for each in statements if isinstance(each, ast.Assign) for target in each.targets)
        return [name for name in (*names, *(getattr(target, "id", "_") for target in targets)) if name[0] != "_"]
    return []


def _defined_in(node: ast.AST, prefix: str = "") -> Iterator[str]:
    for each in ast.iter_child_nodes(node):
        if isinstance(each, ast.FunctionDef):
            yield prefix + each.name
        else:
            yield from _defined_in(each, f"{prefix}{each.name}." if isinstance(each, ast.ClassDef) else prefix)


def functions_in(file: str) -> list[str] | None:
    """Those of the module and of its classes. None if this Python cannot read the file."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source:
        return list(_defined_in(ast.parse(source.read())))
    return None


def completions(typed: str) -> list[str]:
    file, colon, _ = typed.rpartition(":")
    if colon and file.endswith(".py"):
        candidates = [f"{file}:{name}" for name in _names_in(os.path.expanduser(file))]
    else:
        stem, candidates = typed[: typed.rfind(os.sep) + 1], []
        with contextlib.suppress(OSError, ValueError), os.scandir(os.path.expanduser(stem) or ".") as entries:
            for entry in itertools.islice(entries, 20_000):
                if (stem + entry.name).startswith(typed) and not is_junk(entry.name):
                    ending = os.sep if entry.is_dir() else ":" if entry.name.endswith(".py") else ""
                    candidates += (
                        [stem + entry.name + ending] if ending or suffix_of(entry.name) in _SINGLE_FILES else []
                    )
    return sorted(each for each in candidates if typed and each.startswith(typed))[:_MOST_FOUND]


def common_start(typed: str, candidates: Iterable[str]) -> str:
    return (
        os.path.commonprefix([each for each in candidates if each.startswith(typed) and each + os.sep != typed])
        or typed
    )
