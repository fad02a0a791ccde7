"""What the script's own loop would do to its loader between epochs. It never runs, so its source is read.

Names are looked up in the script's live frames, so a statement counts only if it reaches the loader's own objects.
"""

from __future__ import annotations

import ast
import linecache
import os
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.frames import is_users, outward
from dltui.probe.safety.inspecting import attributes
from dltui.protocol.baselines import Loop
from dltui.trial.held.seeding import number_from

_LOOPS, _FUNCTIONS = (ast.For, ast.While), (ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_DEPTH, _MOST_DATASETS = 4, 64
_MOST_NAMED = 3


class _Counter(NamedTuple):
    """An attribute that the loop sets to the epoch's number."""

    owner: Any
    name: str
    first: int


def _parts_of(loader: HeldLoader) -> dict[int, Any]:
    """The loader, its samplers and its datasets, by their ids."""
    found = level = [loader.iterable, loader.loader, loader.dataset, *loader.samplers]
    for _ in range(_MOST_DEPTH):
        inner = [
            attributes(each).get(name) for each in level for name in ("dataset", "datasets", "transform", "collate_fn")
        ]
        level = [each for part in inner for each in (part[:_MOST_DATASETS] if type(part) is list else [part])]
        level = [each for each in level if each is not None]
        found = found + level
    return {id(each): each for each in found if each is not None}


def _around(frame: FrameType) -> list[ast.stmt]:
    """The function and the loops that the frame stands in, outermost first."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    found: list[ast.stmt] = []
    for node in ast.walk(tree):
        if isinstance(node, _LOOPS + _FUNCTIONS) and node.lineno <= frame.f_lineno <= (node.end_lineno or 0):
            found = [node] if isinstance(node, _FUNCTIONS) else [*found, node]
    return found


def _objects_along(node: ast.expr, frame: FrameType) -> list[Any]:
    """For `a.b.c`, the values of `a`, `a.b` and `a.b.c`. None of the user's code runs, so some may be None."""
    if isinstance(node, ast.Name):
        return [frame.f_locals.get(node.id, frame.f_globals.get(node.id))]
    if isinstance(node, ast.Subscript):
        return [*_objects_along(node.value, frame), None]
    if isinstance(node, ast.Attribute):
        owners = _objects_along(node.value, frame)
        held = vars(owners[-1]) if type(owners[-1]) is ModuleType else attributes(owners[-1])
        return [*owners, held.get(node.attr)]
    return [None]


def _changed_by(statement: ast.AST) -> Iterator[ast.expr]:
    """What it assigns into, or calls a method of for the effect alone. The loader itself repeats `set_epoch`."""
    if isinstance(statement, (ast.Attribute, ast.Subscript)) and not isinstance(statement.ctx, ast.Load):
        yield statement.value
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))) if method != "set_epoch":
            yield owner


def _counts_by_one(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "range" and len(node.args) <= 2


def _counted_in(loop: ast.stmt, frame: FrameType) -> Iterator[tuple[ast.Attribute, int]]:
    """Each `thing.name = epoch` that has run in this round of `for epoch in range(...)`, and the epoch."""
    if not (isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) and _counts_by_one(loop.iter)):
        return
    epoch = loop.target.id
    first = frame.f_locals.get(epoch)
    for statement in loop.body:
        if type(first) is int and isinstance(statement, ast.Assign) and statement.lineno < frame.f_lineno:
            target = statement.targets[0]
            if isinstance(target, ast.Attribute) and ast.unparse(statement.value) == epoch:
                yield target, first


class ScriptLoop:
    def __init__(self, loader: HeldLoader, innermost: FrameType) -> None:
        self._parts = _parts_of(loader)
        self._counters: list[_Counter] = []
        self._unrepeated: dict[str, None] = {}
        self._sources: list[str] = []
        for frame in reversed(list(outward(innermost))):
            if is_users(frame.f_code.co_filename):
                self._read(frame)

    @property
    def seen(self) -> Loop:
        digest = number_from(self._sources) if self._sources else None
        return Loop(digest=digest, changes_loader_at=list(self._unrepeated)[:_MOST_NAMED])

    def begin(self, epoch: int) -> None:
        for owner, name, first in self._counters:
            setattr(owner, name, first + epoch)

    def _read(self, frame: FrameType) -> None:
        """All of a function is part of the loop if the loop has called it."""
        around = _around(frame)
        repeated = around if self._sources else [each for each in around if isinstance(each, _LOOPS)]
        if not repeated:
            return
        self._sources.append(ast.dump(repeated[0]))
        counted = []
        for loop in repeated:
            for target, first in _counted_in(loop, frame):
                owner = _objects_along(target.value, frame)[-1]
                if owner is not None and self._is_of_the_loader(target.value, frame):
                    self._counters.append(_Counter(owner, target.attr, first))
                    counted.append(target)
        for node in ast.walk(repeated[0]):
            for changed in () if node in counted else _changed_by(node):
                if self._is_of_the_loader(changed, frame):
                    self._unrepeated[f"{os.path.basename(frame.f_code.co_filename)}:{changed.lineno}"] = None

    def _is_of_the_loader(self, node: ast.expr, frame: FrameType) -> bool:
        return any(id(each) in self._parts for each in _objects_along(node, frame))
