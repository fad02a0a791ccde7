"""Where the package and its bundled folders are, and how another interpreter finds it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from dltui.model.events import WATCH_VARIABLE

PACKAGE = Path(__file__).resolve().parent.parent


def bundled(folder: str) -> Path:
    """`themes` or `samples`: inside the package in a wheel, beside it in a checkout."""
    packaged = PACKAGE / "bundled" / folder
    return packaged if packaged.is_dir() else PACKAGE.parent / folder


def with_dltui(environment: Mapping[str, str]) -> dict[str, str]:
    """An environment in which every Python can import this dltui, and sees nothing else that is new."""
    boot = str(PACKAGE / "probe" / "boot")
    own = environment.get("PYTHONPATH")
    paths = [boot, *(entry for entry in own.split(os.pathsep) if entry != boot)] if own else [boot]
    return {**environment, "PYTHONPATH": os.pathsep.join(paths)}


def watched_environment(address: str) -> dict[str, str]:
    return with_dltui(os.environ) | {WATCH_VARIABLE: address}


def python_command(python: str, module: str, *arguments: object) -> list[str]:
    """Runs a module's `main`, without the working directory on the path: a `random.py` there would break it."""
    code = f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"
    return [python, "-c", code, *map(str, arguments)]
