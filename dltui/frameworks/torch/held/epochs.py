"""Seeing whom the script tells of its first epoch, so that they can be told of the next ones alike."""

from __future__ import annotations

import dis
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from dltui.frameworks.switches import switched_off
from dltui.probe.safety.frames import is_users, module_of, outward
from dltui.probe.safety.inspecting import attributes, whole_number
from dltui.probe.safety.patching import Patches, transparent

_PARTS = ("batch_sampler", "sampler", "dataset", "collate_fn")
_MOST_DEPTH = 5
_SETS_EPOCH = re.compile(r"set_(\w+_)?epoch")


class EpochPlan(NamedTuple):
    first_numbers: list[tuple[Any, int]]
    """Each object to tell, with the number that it is given for the first epoch."""
    script_sets_epoch: bool | None
    due: dict[int, int]
    """By the id of such an object, the number that replaces the one in its next call."""

    def begin(self, epoch: int) -> None:
        """Tells each object of the epoch.

        A wrapper may then pass on a count of its own, which is behind if an epoch was left early. `due` corrects it.
        """
        self.due.clear()
        for told, first in self.first_numbers:
            told.set_epoch(first + epoch)
        self.due.update({id(told): first + epoch for told, first in self.first_numbers})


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


def _names_in(code: CodeType, unused: Mapping[CodeType, set[int]]) -> Iterator[str]:
    """The names that it looks up. To define a `set_epoch`, even one that passes the call on, is not to call it."""
    if any(map(_SETS_EPOCH.search, (*code.co_names, *(each for each in code.co_consts if type(each) is str)))):
        for step in dis.get_instructions(code):
            is_a_name = step.opname.startswith("LOAD_") and type(step.argval) is str and "." not in step.argval
            if is_a_name and step.offset not in unused.get(code, ()):
                yield step.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and inner.co_name != "set_epoch":
            yield from _names_in(inner, unused)


def _may_set_it_later() -> bool:
    """Whether any code that has led here names such a call, as one at the end of an epoch would."""
    frames = list(outward(sys._getframe()))
    unused = {frame.f_code: switched_off(frame) for frame in frames if is_users(frame.f_code.co_filename)}
    for frame in frames:
        names = [*_names_in(frame.f_code, unused), *map(str, frame.f_globals)]
        if not module_of(frame).startswith("dltui.") and any(map(_SETS_EPOCH.search, names)):
            return True
    return False


def _sets_it_itself(loader: Any) -> bool:
    """A subclass is caught before its own `__iter__` has run, so a call in there cannot have been seen."""
    methods = (inspect.unwrap(vars(base)["__iter__"]) for base in type(loader).__mro__ if "__iter__" in vars(base))
    codes = [each.__code__ for each in methods if type(each) is FunctionType]
    return any(_SETS_EPOCH.search(name) for code in codes for name in _names_in(code, {}))


def _home_of_set_epoch(kind: type) -> type:
    return next((base for base in kind.__mro__ if "set_epoch" in vars(base)), kind)


class EpochCalls:
    def __init__(self) -> None:
        self._watched: set[type] = set()
        self._given: dict[int, tuple[Any, int | None]] = {}
        self._due: dict[int, int] = {}
        self._depth = 0

    def watch(self, kinds: Iterable[type], patches: Patches) -> None:
        for home in set(map(_home_of_set_epoch, kinds)) - self._watched:
            if type(vars(home).get("set_epoch")) is FunctionType:
                self._watched.add(home)
                patches.wrap(home, "set_epoch", self._setting)

    def plan_for(self, loader: Any, wrappers: list[Any]) -> EpochPlan:
        """Decides whom dltui tells of each epoch. Call it on the script's stack.

        Calls that were seen are repeated. Where none was, dltui makes them only if the script may do so later.
        """
        parts = [each for each in reversed(wrappers) if hasattr(type(each), "set_epoch")] + told_of_epochs(loader)
        given = [self._given[id(part)] for part in parts if id(part) in self._given]
        if numbered := [(part, number) for part, number in given if number is not None]:
            return EpochPlan(numbered, True, self._due)
        if given or not parts or _sets_it_itself(loader):
            return EpochPlan([], None, self._due)
        were_all_watched = self._watched.issuperset(_home_of_set_epoch(type(part)) for part in parts)
        if were_all_watched and not _may_set_it_later():
            return EpochPlan([], False, self._due)
        return EpochPlan([(part, 0) for part in parts], None, self._due)

    @transparent
    def _setting(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A call that one object passes on to another is made again by that object, and so is not noted."""
        if args and not self._depth:
            told, *values = (*args, *kwargs.values())
            if len(args) == 2 and id(told) in self._due:
                args = told, self._due.pop(id(told))
            self._given[id(told)] = told, whole_number(values[0]) if len(values) == 1 else None
        self._depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            self._depth -= 1
