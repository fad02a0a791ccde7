"""Keeping torch.compile out of the probe, so that it compiles just what it would have without it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

HOOK_FILE = "<a hook of dltui, passed over like importlib._bootstrap>"
"""The file name of transparent functions. `warnings` and `logging` skip the frames of any file so named."""

compiler = SimpleNamespace(torch=None, is_tracing=lambda: False)
"""`compiler.is_tracing()` is true in code that torch.compile is turning into a graph."""


def skip_code(code: CodeType) -> None:
    """What a transparent function calls is the job's, and may be compiled. What any other calls is the probe's."""
    frames = getattr(sys.modules.get("torch._C._dynamo.eval_frame"), "__dict__", {})
    if "set_code_exec_strategy" in frames:
        actions = frames["_FrameAction"]
        below = actions.DEFAULT if code.co_filename == HOOK_FILE else actions.SKIP
        frames["set_code_exec_strategy"](code, frames["_FrameExecStrategy"](actions.SKIP, below))


def _codes_in(value: Any, module: str) -> Iterator[CodeType]:
    if isinstance(value, CodeType):
        yield value
        members: Any = value.co_consts
    elif isinstance(value, FunctionType):
        members = [value.__code__] if value.__globals__.get("__name__") == module else []
    elif isinstance(value, type):
        members = vars(value).values() if value.__module__ == module else []
    else:
        members = [getattr(value, name, None) for name in ("__func__", "__wrapped__", "fget", "fset")]
    for member in members:
        if member is not None and member is not value:
            yield from _codes_in(member, module)


def _is_tracing() -> bool:
    # torch imports its loaders before its compiler, so the function is looked up at each call.
    return bool(compiler.torch.compiler.is_dynamo_compiling())


def stand_aside() -> None:
    """Call once torch's loaders and the probe's modules have been imported."""
    compiler.torch, compiler.is_tracing = sys.modules["torch"], _is_tracing
    for name, module in tuple(sys.modules.items()):
        if name.startswith(("dltui.probe.", "dltui.model.", "dltui.protocol.wire")):
            for value in filter(callable, tuple(vars(module).values())):
                for code in _codes_in(value, name):
                    skip_code(code)
