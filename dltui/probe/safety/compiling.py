"""Keeping torch.compile out of the probe, so that it compiles just what it would have without it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from dltui.probe.safety import insides
from dltui.probe.safety.importing import ImportWatcher

HOOK_FILE = "<a hook of dltui, passed over like importlib._bootstrap>"
"""The file name of transparent functions. `warnings` and `logging` skip the frames of any file so named."""

PROBE_PACKAGES = ("dltui.probe.", "dltui.frameworks.")
"""Their frames are at work for the probe, and not for the job."""

compiler = SimpleNamespace(torch=None, is_tracing=lambda: False)
"""`compiler.is_tracing()` is true in code that torch.compile is turning into a graph."""


def skip_code(code: CodeType) -> None:
    """What a transparent function calls is the job's, and may be compiled. What any other calls is the probe's."""
    if "torch._C" not in sys.modules:
        return
    with insides.needed_for(insides.COMPILING):
        frames = sys.modules["torch._C"]._dynamo.eval_frame
        if hasattr(frames, "set_code_exec_strategy"):
            actions = frames._FrameAction
            below = actions.DEFAULT if code.co_filename == HOOK_FILE else actions.SKIP
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(actions.SKIP, below))
        else:  # older releases pass over this code alone, so each function of the probe's has to be marked
            frames.skip_code(code)


def _codes_in(value: Any, module: str) -> Iterator[CodeType]:
    if isinstance(value, CodeType):
        yield value
        members: Any = value.co_consts
    elif isinstance(value, FunctionType):
        defaults = [each for each in value.__defaults__ or () if type(each) is FunctionType]
        members = [value.__code__, *defaults] if value.__globals__.get("__name__") == module else []
        members.append(vars(value).get("__wrapped__"))
    elif isinstance(value, type):
        members = vars(value).values() if value.__module__ == module else []
    else:
        members = [getattr(value, name, None) for name in ("__func__", "__wrapped__", "fget", "fset")]
    for member in members:
        if member is not None and member is not value:
            yield from _codes_in(member, module)


def _take_tracing_test(imports: ImportWatcher) -> None:
    imports.stop()
    with insides.needed_for(insides.COMPILING):
        # Before torch 2.3 there is only the private function.
        public = vars(sys.modules["torch.compiler"])
        test = public.get("is_dynamo_compiling") or public.get("is_compiling") or compiler.torch._utils.is_compiling
        test()
        compiler.is_tracing = test


def stand_aside() -> None:
    """Call once torch's loaders and the probe's modules have been imported."""
    if compiler.torch is None:
        compiler.torch, imports = sys.modules["torch"], ImportWatcher()
        imports.when_imported("torch.compiler", lambda: _take_tracing_test(imports))  # it comes after the loaders
    for name, module in tuple(sys.modules.items()):
        if name.startswith((*PROBE_PACKAGES, "dltui.model.", "dltui.protocol.wire")):
            for value in filter(callable, tuple(vars(module).values())):
                for code in _codes_in(value, name):
                    skip_code(code)
    for finder in tuple(sys.meta_path):  # one of them makes dltui importable, and runs at each of the job's imports
        for code in _codes_in(finder, "sitecustomize") if issubclass(type(finder), type) else ():
            skip_code(code)
