"""The line that has edited a dataset, where the code that is running holds only one that could have."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from dltui.probe.safety import frames
from dltui.probe.safety.bytecode import Step, steps_of
from dltui.probe.safety.source import SourceLine

_ASSIGNS = ("STORE_ATTR", "STORE_GLOBAL", "STORE_NAME", "STORE_DEREF")
_MOST_FUNCTIONS = 2000


def _lines(codes: Iterable[CodeType], words: set[str], is_wanted: Callable[[Step], bool]) -> set[SourceLine]:
    named = (code for code in codes if not words.isdisjoint((*code.co_names, *code.co_cellvars, *_strings(code))))
    steps = ((code, step) for code in named for step in steps_of(code))
    return {
        SourceLine(code.co_filename, step.line)
        for code, step in steps
        if step.line and is_wanted(step) and not words.isdisjoint(step.words)
    }


def _strings(code: CodeType) -> list[str]:
    return [each for each in code.co_consts if type(each) is str]


def _functions_in(scopes: Iterable[dict[str, Any]]) -> list[CodeType]:
    """The user's functions and methods that these modules name. `__init__` ran before the workers began."""
    values = [each for scope in scopes for each in tuple(scope.values())]
    kinds = {id(kind): kind for each in values for kind in (each, type(each)) if type(kind) is type}
    values += [member for kind in kinds.values() for member in tuple(vars(kind).values())]
    codes = [each.__code__ for each in values if type(each) is FunctionType]
    return [each for each in codes if frames.is_users(each.co_filename) and each.co_name != "__init__"][
        :_MOST_FUNCTIONS
    ]


def line_that_edits(name: str, made_at: SourceLine | None) -> SourceLine | None:
    """Call it in the job's thread. `name` is such as `dataset.transform.size`."""
    word = re.findall(r"[^\W\d]\w*", name)[-1]
    running = [each for each in frames.outward(sys._getframe(1)) if frames.is_users(each.f_code.co_filename)]
    loops, others = [each.f_code for each in running], _functions_in(each.f_globals for each in running)

    def assigns(step: Step) -> bool:
        return step.name == "STORE_ATTR" if "." in name else step.name in _ASSIGNS

    setters = {code.co_name for code in others if _lines([code], {word}, assigns)}
    searches = (
        (loops, {word}, assigns),
        (loops, setters, lambda step: step.name.startswith("LOAD_")),
        (others, {word}, assigns),
        (loops, {word}, lambda step: True),
    )
    for codes, words, is_wanted in searches:
        found = _lines(codes, words, is_wanted)
        if made_at and codes is loops:
            found = {each for each in found if each.file != made_at.file or each.number > made_at.number}
        if found:
            return found.pop() if len(found) == 1 else None
    return None
