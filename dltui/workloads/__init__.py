"""The contract between dltui and a kind of workload. docs/extending.md describes it."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from dltui.workloads.contract import Context, Format, Kind, Knob, UsageError, Workload
from dltui.workloads.dataloader_knobs import loader_knobs

if TYPE_CHECKING:
    from dltui.probe.measure.spans import note_failure
    from dltui.workloads.adoption import adopt
    from dltui.workloads.dataloaders import load

__all__ = [
    "Context",
    "Format",
    "Kind",
    "Knob",
    "UsageError",
    "Workload",
    "adopt",
    "load",
    "loader_knobs",
    "note_failure",
]

# A kind's declaration is imported by the command line, which must not wait for torch. These load on first use.
_HOMES = {
    "adopt": "dltui.workloads.adoption",
    "load": "dltui.workloads.dataloaders",
    "note_failure": "dltui.probe.measure.spans",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dltui.workloads' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
