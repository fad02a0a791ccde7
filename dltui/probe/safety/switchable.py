"""Hooks that can be switched off so that nothing of them runs.

A switch changes a function's code, and not its class. Python stops optimising a class that has been changed often.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from dltui.probe.safety.compiling import HOOK_FILE, skip_code
from dltui.probe.safety.patching import Patches, hide_hooks, passing_on

_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# It runs with the original's globals and closure. So it has as many free variables, and gets its own as constants.
_HOOKED = """
def enclosing({cells}):
    def replacement({parameters}):
        if False:
            [{cells}]
        _around = "around"
        try:
            return _around({arguments})
        except BaseException as _error:
            _hide_hooks = "hide_hooks"
            _hide_hooks(_error)
            raise
    return replacement
"""


def _hooked_code(original: FunctionType, around: Callable[..., Any]) -> CodeType:
    parameters, arguments = passing_on(original, around)
    cells = [f"_cell{number}" for number in range(len(original.__code__.co_freevars))]
    scope: dict[str, Any] = {}
    source = _HOOKED.format(cells=", ".join(cells), parameters=parameters, arguments=arguments)
    exec(compile(source, HOOK_FILE, "exec"), scope)
    code: CodeType = scope["enclosing"](*cells).__code__
    constants = {"around": functools.partial(around, original), "hide_hooks": hide_hooks}
    code = code.replace(co_consts=tuple(constants.get(each, each) for each in code.co_consts))
    skip_code(code)
    return code


class _Codes(NamedTuple):
    hooked: CodeType
    original: CodeType


class SwitchableHooks:
    """Any thread may switch them. A call that has begun ends as it began."""

    def __init__(self) -> None:
        self.are_off = False
        self._codes: dict[FunctionType, _Codes] = {}

    def wrap(self, patches: Patches, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Hooks a function as `patches.wrap` does. The hook of a generator cannot be switched."""
        original = vars(owner)[name]
        if original.__code__.co_flags & _RESUMES:
            patches.wrap(owner, name, around)
            return
        hooked = _hooked_code(original, around)
        code = original.__code__ if self.are_off else hooked
        function = FunctionType(code, original.__globals__, name, original.__defaults__, original.__closure__)
        functools.update_wrapper(function, original)
        function.__kwdefaults__ = original.__kwdefaults__
        vars(function)["_torchdynamo_disable"] = True
        self._codes[function] = _Codes(hooked, original.__code__)
        patches.set(owner, name, function)

    def has(self, function: Any) -> bool:
        return type(function) is FunctionType and function in self._codes

    def keep_on(self, function: Any) -> None:
        if self.has(function):
            function.__code__ = self._codes.pop(function).hooked

    def switch(self, off: bool) -> None:
        if off != self.are_off:
            self.are_off = off
            for function, codes in tuple(self._codes.items()):
                # Another thread may meanwhile have switched them back, or have asked to keep this one on.
                is_off = self.are_off and function in self._codes
                function.__code__ = codes.original if is_off else codes.hooked
