"""Seeing whom the script tells of its first epoch, so that they can be told of the next ones alike."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.inspecting import attributes, whole_number
from dltui.probe.safety.patching import Patches, transparent

_PARTS = ("batch_sampler", "sampler", "dataset", "collate_fn")
_MOST_DEPTH = 5
_SETS_EPOCH = re.compile(r"set_(\w+_)?epoch")


class EpochPlan(NamedTuple):
    first_numbers: list[tuple[Any, int]]
    """Each object to tell, with the number that it is given for the first epoch."""
    script_sets_epoch: bool | None

    def begin(self, epoch: int) -> None:
        for told, first in self.first_numbers:
            told.set_epoch(first + epoch)


def _parts(value: Any, depth: int = 0) -> Iterator[Any]:
    yield value
    held = attributes(value)
    inner = [held[name] for name in _PARTS if held.get(name) is not None]
    if type(held.get("datasets")) is list:
        inner += held["datasets"]
    for part in inner if depth < _MOST_DEPTH else ():
        yield from _parts(part, depth + 1)


def told_of_epochs(loader: Any) -> list[Any]:
    """The loader and those of its parts that have a `set_epoch`."""
    return list({id(part): part for part in _parts(loader) if hasattr(type(part), "set_epoch")}.values())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _may_set_it_later() -> bool:
    """Whether any code that has led here names such a call, as one at the end of an epoch would."""
    for frame in outward(sys._getframe()):
        names = [*_names_in(frame.f_code), *map(str, frame.f_globals)]
        if not module_of(frame).startswith("dltui.") and any(map(_SETS_EPOCH.search, names)):
            return True
    return False


class EpochCalls:
    def __init__(self) -> None:
        self._watched: set[type] = set()
        self._unseen: set[type] = set()
        """The classes whose `set_epoch` is no plain function."""
        self._given: dict[int, tuple[Any, int | None]] = {}
        self._depth = 0

    def watch(self, objects: list[Any], patches: Patches) -> None:
        for kind in map(type, objects):
            owner = next((base for base in kind.__mro__ if "set_epoch" in vars(base)), kind)
            if type(vars(owner).get("set_epoch")) is not FunctionType:
                self._unseen.add(kind)
            elif owner not in self._watched:
                self._watched.add(owner)
                patches.wrap(owner, "set_epoch", self._setting)

    def plan_for(self, loader: Any, wrappers: list[Any]) -> EpochPlan:
        """Call it on the script's stack."""
        parts = told_of_epochs(loader)
        given = [self._given[id(part)] for part in parts if id(part) in self._given]
        numbered = [(part, number) for part, number in given if number is not None]
        if numbered:
            counting = [(each, numbered[0][1]) for each in reversed(wrappers) if hasattr(type(each), "set_epoch")]
            return EpochPlan([*counting, *numbered], True)  # A wrapper may otherwise pass on a count of its own.
        if given or not parts:
            return EpochPlan([], None)
        if _may_set_it_later() or any(type(part) in self._unseen for part in parts):
            return EpochPlan([(part, 0) for part in parts], None)
        return EpochPlan([], False)

    @transparent
    def _setting(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A call that one object passes on to another is made again by that object, and so is not noted."""
        if args and not self._depth:
            told, *values = (*args, *kwargs.values())
            self._given[id(told)] = told, whole_number(values[0]) if len(values) == 1 else None
        self._depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            self._depth -= 1
