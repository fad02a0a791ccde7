"""Python has one tracing hook and one profiling hook for each thread, and the job's own come first."""

import sys


def is_anyone_tracing() -> bool:
    """A debugger, a profiler or a measure of coverage."""
    monitoring = getattr(sys, "monitoring", None)
    has_tool = monitoring is not None and any(monitoring.get_tool(tool) for tool in range(6))
    return has_tool or sys.gettrace() is not None or sys.getprofile() is not None
