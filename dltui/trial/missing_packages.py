"""Saying what to install when a Python lacks a package that only profiling needs."""

from __future__ import annotations

import importlib.util
import shlex
import sys
from collections.abc import Iterable

PROFILING_PACKAGES = {
    "PIL": "pillow",
    "av": "av",
    "braceexpand": "braceexpand",
    "huggingface_hub": "huggingface_hub",
    "numpy": "numpy",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
    "soundfile": "soundfile",
    "soxr": "soxr",
    "spdl": "spdl-core",
    "torch": "torch",
    "yaml": "pyyaml",
}
"""pip's name for each module. The light install lacks most of them, and a borrowed environment may lack any."""


def missing_among(modules: Iterable[str]) -> list[str]:
    return [module for module in modules if module not in sys.modules and importlib.util.find_spec(module) is None]


def advice(needed_by: str, module: str, likely_needed: Iterable[str] = ()) -> str:
    """One line on a module that this Python lacks. Its pip command also brings what would be missed next."""
    line = f"{needed_by} needs the module '{module}': borrow an environment with --python ENV/bin/python"
    if module not in PROFILING_PACKAGES:  # Its package may have another name.
        return f"{line}, or install it for {sys.executable}"
    packages = sorted({PROFILING_PACKAGES[each] for each in (module, *missing_among(likely_needed))})
    return f"{line}, or run {shlex.join([sys.executable, '-m', 'pip', 'install', *packages])}"


def advice_for_source(module: str) -> str:
    """Nearly every source needs torch, and the other packages are small beside it. So without torch, all are named."""
    if missing_among(["torch"]):
        return advice("this source", module, PROFILING_PACKAGES)
    return advice("this source", module)
