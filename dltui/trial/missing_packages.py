"""Saying what to install when a Python lacks a package that only profiling needs."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence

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


def advice(needed_by: str, modules: Sequence[str]) -> str:
    """One line on the modules that this Python lacks. pip is only named for packages that are known."""
    noun = "module" if len(modules) == 1 else "modules"
    names = ", ".join(f"'{module}'" for module in modules)
    line = f"{needed_by} needs the {noun} {names}: borrow an environment with --python ENV/bin/python"
    if not all(module in PROFILING_PACKAGES for module in modules):
        return f"{line}, or install it for {sys.executable}"
    packages = [PROFILING_PACKAGES[module] for module in modules]
    return f"{line}, or run {shlex.join([sys.executable, '-m', 'pip', 'install', *packages])}"
