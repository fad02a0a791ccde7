"""Which frameworks there are, as dltui's own processes find them and as they tell a job.

A job imports this as it starts, and may run in an environment that has neither dltui nor its plug-ins.
"""

from __future__ import annotations

import os
import sys

from dltui.frameworks.contract import Framework
from dltui.probe.safety.faults import raise_if_the_jobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

ENTRY_POINT_GROUP = "dltui.frameworks"
PLUG_INS_VARIABLE = "DLTUI_FRAMEWORKS"
"""In a watched job's environment, if there are plug-ins: a line for each, with its entry point and its folder."""
BUILT_IN = (
    "dltui.frameworks.torch.spec:Torch",
    "dltui.frameworks.spdl.spec:Spdl",
    "dltui.frameworks.torchdata.spec:Nodes",
    "dltui.frameworks.grain.spec:Grain",
    "dltui.frameworks.tfdata.spec:TfData",
    "dltui.frameworks.dali.spec:Dali",
)
"""A job cannot read dltui's entry points, so those that dltui itself declares are named here too."""

_installed: dict[str, Framework] = {}
_problems: list[str] = []


def entry_field(framework: Framework) -> tuple[str, str, str]:
    """The module, the class and the field of its `entered_at`."""
    module, _, rest = framework.entered_at.partition(":")
    kind, _, field = rest.partition(".")
    if not all(part.isidentifier() for part in (*module.split("."), kind, field)):
        raise ValueError(f"entered_at must be MODULE:CLASS.FIELD, and is {framework.entered_at!r}")
    return module, kind, field


def _load(reference: str) -> Framework:
    module, _, name = reference.partition(":")
    framework = getattr(__import__(module, fromlist=[name]), name)()
    if not isinstance(framework, Framework):
        raise TypeError(f"{name} is no subclass of Framework")
    for needed in ("name", "loader", "modules", "hooks"):
        getattr(framework, needed)
    if framework.entered_at:
        entry_field(framework)
    return framework


def _problem(reference: str, error: Exception) -> str:
    return f"the framework plug-in {reference} does not load: {error}"


def _find_installed() -> dict[str, Framework]:
    """A broken plug-in must not stop the others."""
    if not _installed:
        from importlib.metadata import entry_points

        declared = [entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)]
        found = {}
        for reference in dict.fromkeys([*BUILT_IN, *declared]):
            try:
                found[reference] = _load(reference)
            except Exception as error:
                _problems.append(_problem(reference, error))
        _installed.update(found)
    return _installed


def installed() -> list[Framework]:
    return list(_find_installed().values())


def problems() -> list[str]:
    _find_installed()
    return list(_problems)


def _package_of(reference: str) -> str:
    return reference.partition(":")[0].partition(".")[0]


def _folder_of(reference: str) -> str:
    package = sys.modules[_package_of(reference)]
    path = next(iter(package.__path__)) if hasattr(package, "__path__") else package.__file__
    return os.path.dirname(os.path.abspath(str(path)))


def plug_ins_for_job() -> str:
    """The text that `frameworks_in_job` reads. It is empty if there is no plug-in."""
    return "\n".join(f"{each} {_folder_of(each)}" for each in _find_installed() if each not in BUILT_IN)


def plug_ins_environment() -> dict[str, str]:
    text = plug_ins_for_job()
    return {PLUG_INS_VARIABLE: text} if text else {}


class _PlugInFinder:
    """Finds the plug-in alone. Its folder on the path would bring in the other packages of dltui's environment."""

    def __init__(self, package: str, folder: str) -> None:
        self._package, self._folder = package, folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._package:
            return None
        return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, [self._folder])


def frameworks_in_job(plug_ins: str) -> list[Framework]:
    found = [_load(each) for each in BUILT_IN]
    for line in plug_ins.splitlines():
        reference, _, folder = line.partition(" ")
        if _package_of(reference) not in sys.modules:
            sys.meta_path.append(_PlugInFinder(_package_of(reference), folder))
        try:
            found.append(_load(reference))
        except Exception as error:
            raise_if_the_jobs(error)
            os.write(2, f"dltui: {_problem(reference, error)!a}\n".encode())
    return found
