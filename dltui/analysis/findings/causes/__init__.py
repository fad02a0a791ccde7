"""One file for each cause, with its rule, its words and its chart. A new file here is found by itself."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from dltui.analysis.findings.cause import Cause


@functools.cache
def all_causes() -> tuple[Cause, ...]:
    names = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]
    return tuple(importlib.import_module(f"{__name__}.{name}").CAUSE for name in names)
