"""One file for each cause, with its rule, its words and its sample. A new file here needs no other change."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from dltui.analysis.findings.cause import Cause


@functools.cache
def all_causes() -> tuple[Cause, ...]:
    return tuple(importlib.import_module(f"{__name__}.{each.name}").CAUSE for each in pkgutil.iter_modules(__path__))
