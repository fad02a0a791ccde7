"""Code that would go another way if it were looked at. Its code object tells."""

from __future__ import annotations

import sys
from types import CodeType

from dltui.probe.safety.bytecode import Step, steps_of
from dltui.probe.safety.code_cache import cached_by_code
from dltui.probe.safety.frames import is_users

_STARTS_A_DEBUGGER = frozenset(("breakpoint", "set_trace"))
_TELLING_NAMES = frozenset(("resize", "locals", *_STARTS_A_DEBUGGER))
_MIXES_UP_NAMESAKES = sys.version_info[:2] == (3, 12)


def _drops_result(steps: list[Step]) -> bool:
    """Whether the method that the first step looks up is called as a statement."""
    above = 0
    for at, step in enumerate(steps[:-1]):
        above += step.growth
        if step.name.startswith("CALL") and above <= 0:
            return steps[at + 1].name == "POP_TOP"
    return False


@cached_by_code
def _has_resize_statement(code: CodeType) -> bool:
    steps = steps_of(code)
    lookups = (at for at, step in enumerate(steps) if step.name in ("LOAD_ATTR", "LOAD_METHOD"))
    return any(steps[at].words == ("resize",) and _drops_result(steps[at:]) for at in lookups)


def resizes_in_place(code: CodeType) -> bool:
    """numpy refuses that if the array has one more reference, even a weak one. PIL's `resize` returns its result."""
    return "resize" in code.co_names and _has_resize_statement(code)


def _shares_its_variables(code: CodeType) -> bool:
    """Before Python 3.13, hooks rewrite the dictionary that `locals()` has given. In 3.10 they do so in any frame."""
    if "locals" not in code.co_names or sys.version_info >= (3, 13):
        return False
    return sys.version_info < (3, 11) or is_users(code.co_filename)


def _has_namesakes(code: CodeType) -> bool:
    """After a hook, Python 3.12 gives a comprehension's variable the value of an outer function's of the same name."""
    return _MIXES_UP_NAMESAKES and bool(code.co_freevars) and not set(code.co_freevars).isdisjoint(code.co_varnames)


def may_be_fragile(code: CodeType) -> bool:
    """This is quick enough to ask of every function that runs."""
    return not _TELLING_NAMES.isdisjoint(code.co_names) or _has_namesakes(code)


def must_not_be_traced(code: CodeType) -> bool:
    starts_a_debugger = not _STARTS_A_DEBUGGER.isdisjoint(code.co_names)
    return resizes_in_place(code) or _shares_its_variables(code) or _has_namesakes(code) or starts_a_debugger
