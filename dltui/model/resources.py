"""Where the package and its bundled folders are, and how another interpreter finds it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from dltui.model.kept_copy import kept_copy
from dltui.protocol.wire import WATCH_VARIABLE

PACKAGE = Path(__file__).resolve().parent.parent
BOOT = PACKAGE / "probe" / "boot"
HOOK_SOURCE = BOOT / "_dltui_hook.py"


def bundled(folder: str) -> Path:
    """`themes` or `samples`: inside the package in a wheel, beside it in a checkout."""
    packaged = PACKAGE / "bundled" / folder
    return packaged if packaged.is_dir() else PACKAGE.parent / folder


def package_for_jobs() -> Path:
    """The first call may have to make this copy."""
    return kept_copy(PACKAGE)


def is_taken(path: Path) -> bool:
    """Unlike `Path.exists`, on every Python this raises OSError for a path that can never be written."""
    try:
        path.lstat()
    except FileNotFoundError:
        return False
    return True


def with_dltui(environment: Mapping[str, str], package: Path = PACKAGE) -> dict[str, str]:
    """An environment in which every Python can import this dltui, and sees nothing else that is new.

    The installed package comes after a copy of it, for a process on another machine or in a container.
    """
    boots = [str(package / BOOT.relative_to(PACKAGE)), str(BOOT)]
    own = environment.get("PYTHONPATH")
    paths = [entry for entry in own.split(os.pathsep) if entry not in boots] if own else []
    return {**environment, "PYTHONPATH": os.pathsep.join([*dict.fromkeys(boots), *paths])}


def given_environment() -> dict[str, str]:
    """This process's, less the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environment.pop("LC_CTYPE", None)
    return environment


def _move_later_imports_to(package: Path) -> None:
    """The modules that are loaded stay. Those that are not yet come from this copy of the package."""
    for name, module in tuple(sys.modules.items()):
        top, *inner = name.split(".")
        if top == PACKAGE.name and hasattr(module, "__path__"):
            module.__path__ = [str(package.joinpath(*inner))]


def watched_environment(address: str) -> dict[str, str]:
    """For a job. This process waits for it and hands its status on, so it too imports from the job's copy hereafter."""
    package = package_for_jobs()
    _move_later_imports_to(package)
    return with_dltui(given_environment(), package) | {WATCH_VARIABLE: address}


def python_command(python: str, module: str, *arguments: object) -> list[str]:
    """Runs a module's `main`, without the working directory on the path: a `random.py` there would break it."""
    code = f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; "
    code += "from dltui.model.ownership import run_handing_over; run_handing_over(main)"
    return [python, "-c", code, *map(str, arguments)]
