"""Workloads: what a source is, its knobs, and how to build it. docs/extending.md describes the contract."""

from dltui.workloads.contract import Context, Kind, Knob, UsageError, Workload

__all__ = ["Context", "Kind", "Knob", "UsageError", "Workload"]
