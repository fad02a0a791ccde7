"""Reporting from a worker process that a loader library has started."""

from __future__ import annotations

import multiprocessing.util

from dltui.probe.measure.spans import set_process_reporter
from dltui.probe.measure.stacks import StackGauge
from dltui.probe.transport.reporter import Reporter

_EXIT_PATIENCE_S = 0.05


def watch_worker_process(reporter: Reporter) -> None:
    """From now on, this process's spans and stacks go to that reporter."""
    set_process_reporter(reporter)
    StackGauge().watch(reporter)
    # Workers leave through os._exit, which skips atexit but not multiprocessing's finalizers.
    multiprocessing.util.Finalize(None, reporter.connection.drain, args=(_EXIT_PATIENCE_S,), exitpriority=0)
    reporter.connection.start()
