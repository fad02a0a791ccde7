"""Changing a library so that its callers see no difference, and changing it back."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar

from dltui.probe.safety.compiling import HOOK_FILE, skip_code

F = TypeVar("F", bound=Callable[..., Any])
_ABSENT = object()
_REPLACEMENT = """
def replacement({parameters}):
    try:
        return _around(_original, {arguments})
    except BaseException as _error:
        _hide_hooks(_error)
        raise
"""


def transparent(function: F) -> F:
    """For a function that stands between the job and the code that it calls.

    Warnings, tracebacks and torch.compile pass over its frames. It should do its own work in other functions.
    """
    function.__code__ = _in_hook_file(function.__code__)
    return function


@functools.cache
def _in_hook_file(code: CodeType) -> CodeType:
    """Cached, as a nested function is decorated anew each time that it is defined."""
    moved = code.replace(co_filename=HOOK_FILE)
    skip_code(moved)
    return moved


def hide_hooks(error: BaseException) -> None:
    """Take the frames of transparent functions out of a traceback."""
    kept, traceback = [], error.__traceback__
    while traceback is not None:
        if traceback.tb_frame.f_code.co_filename != HOOK_FILE:
            kept.append(traceback)
        traceback = traceback.tb_next
    first, following = error.__traceback__, None
    for traceback in reversed(kept):
        traceback.tb_next, following = following, traceback
    if first is not None and first is not following:
        first.tb_next = following  # Python 3.10 raises again with the traceback that it caught
    BaseException.with_traceback(error, following)


def passing_on(original: Any, around: Callable[..., Any]) -> tuple[str, str]:
    """The source text of the original's parameters, and of the arguments that hand them on."""
    code = original.__code__
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    options = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    # Arguments that `around` cannot take are refused here, and not in the job's call.
    bind = inspect.signature(around).bind_partial if rest else inspect.signature(around).bind
    bind(original, *positional, **dict.fromkeys(keywords))
    parameters = [*positional, *rest]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    if keywords and not rest:
        parameters.append("*")
    arguments = [*positional, *rest, *(f"{name}={name}" for name in keywords), *options]
    return ", ".join([*parameters, *keywords, *options]), ", ".join(arguments)


def _with_same_signature(original: Any, around: Callable[..., Any]) -> Any:
    """Scripts choose arguments by `inspect.getfullargspec` or `__code__`, and `functools.wraps` copies neither."""
    parameters, arguments = passing_on(original, around)
    source = _REPLACEMENT.format(parameters=parameters, arguments=arguments)
    scope: dict[str, Any] = {"__name__": __name__, "_around": around, "_original": original, "_hide_hooks": hide_hooks}
    exec(compile(source, HOOK_FILE, "exec"), scope)
    replacement = functools.update_wrapper(scope["replacement"], original)
    replacement.__defaults__, replacement.__kwdefaults__ = original.__defaults__, original.__kwdefaults__  # type: ignore[attr-defined]
    # torch.compile breaks its graph at torch's own loader code, and must do the same here.
    vars(replacement)["_torchdynamo_disable"] = True
    skip_code(scope["replacement"].__code__)
    return replacement


def _assign(owner: Any, name: str, value: Any) -> None:
    """An instance's own `__setattr__` is passed over, as it may be the job's code."""
    kind: Any = type(owner) if issubclass(type(owner), type) else object
    if value is _ABSENT:
        kind.__delattr__(owner, name)
    else:
        kind.__setattr__(owner, name, value)


class Patches:
    def __init__(self) -> None:
        self._originals: list[tuple[Any, str, Any]] = []
        self._latest: dict[tuple[Any, str], Any] = {}

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._originals.append((owner, name, vars(owner).get(name, _ABSENT)))
        self._latest[owner, name] = value
        _assign(owner, name, value)

    @property
    def are_outermost(self) -> bool:
        """Whether `undo` would take out nobody else's patch."""
        return all(vars(owner).get(name) is value for (owner, name), value in self._latest.items())

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Replace a class's method or a module's function by `around(original, ...)`, which is `transparent`."""
        self.set(owner, name, _with_same_signature(vars(owner)[name], around))

    def wrap_if_there(self, kind: type | None, method: str, around: Callable[..., Any]) -> bool:
        """Returns False if this release lacks the class or the method, or has one with other parameters."""
        if kind is None or type(vars(kind).get(method)) is not FunctionType:
            return False
        try:
            self.wrap(kind, method, around)
        except TypeError:
            return False
        return True

    def undo(self) -> None:
        self._latest.clear()
        while self._originals:
            owner, name, original = self._originals.pop()
            _assign(owner, name, original)
