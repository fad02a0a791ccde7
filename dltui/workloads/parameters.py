"""A factory's parameters as knobs."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dltui.protocol.events import Value
from dltui.workloads.contract import Context, Knob, UsageError

_VARIABLE = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_EXAMPLES: dict[str, Value] = {"bool": False, "float": 0.0, "int": 0, "str": "", "Path": "", "PathLike": ""}


def _annotated(parameter: inspect.Parameter) -> str | None:
    """The simple type that its annotation names, also within `Optional`."""
    words = set(re.findall(r"\w+", str(parameter.annotation)))
    return next((name for name in ("str", "Path", "PathLike", "float", "int", "bool") if name in words), None)


def _as_typed(given: object) -> Value:
    if isinstance(given, (bool, int, float)):
        return given
    text = str(given)
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if math.isfinite(number := kind(text)) and not re.match(r"0\d", text):
                return number
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return text


def _knob(parameter: inspect.Parameter, factory: str, context: Context) -> Knob | None:
    name = parameter.name
    default = parameter.default
    about = f"A parameter of {factory}"
    if type(default) in (int, float, bool, str):
        # `delay: float = 0` takes fractions too.
        if type(default) is int and parameter.annotation in (float, "float"):
            default = float(default)
        if type(default) is float and not math.isfinite(default):  # JSON has no such number
            return Knob(name, str(default), f"{about}: a number, or {default}.")
        return Knob(name, default, f"{about}.")
    if name in context.given and (default is parameter.empty or default is None or isinstance(default, Path)):
        given, kind = context.given[name], _annotated(parameter)
        if kind is None:
            return Knob(name, _as_typed(given), f"{about}.")
        return Knob(name, Knob(name, _EXAMPLES[kind]).parse(given), f"{about}.")
    return None


def _argument(parameter: inspect.Parameter, value: Value) -> Any:
    if isinstance(value, str) and type(parameter.default) is float:
        try:
            return float(value)
        except ValueError:
            raise UsageError(f"{parameter.name} must be a number, not '{value}'") from None
    is_path = type(parameter.default) is not str and (
        _annotated(parameter) == "Path" or isinstance(parameter.default, Path)
    )
    if is_path:
        return Path(str(value)).expanduser()
    return value


def with_arguments(factory: Callable[..., Any], context: Context) -> Callable[[], Any]:
    """It declares the knobs. A parameter without a simple default is one only if it has been set."""
    try:
        parameters = list(inspect.signature(factory).parameters.values())
    except ValueError:  # a built-in without a signature
        parameters = []
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    name = getattr(factory, "__name__", type(factory).__name__)
    needed = (each for each in parameters if each.default is each.empty and each.kind not in _VARIABLE)
    if missing := [each.name for each in needed if each.name not in context.given]:
        flags = " ".join(f"--set {each}=VALUE" for each in missing)
        named = ", ".join(map(repr, missing))
        noun = "argument" if len(missing) == 1 else "arguments"
        raise UsageError(f"{name} needs the {noun} {named}; give {flags}, or a default")
    for each in parameters:
        is_positional = each.kind is each.POSITIONAL_ONLY
        is_open = each.kind in _VARIABLE or (is_positional and each.default is not each.empty)
        if not is_open and (knob := _knob(each, name, context)):
            context.declare(knob)
            value = _argument(each, context.knobs[each.name])
            if is_positional:
                positional.append(value)
            else:
                keywords[each.name] = value
    return functools.partial(factory, *positional, **keywords)
