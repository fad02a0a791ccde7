"""An SPDL pipeline as a workload."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any

from dltui.frameworks.spdl.timing import tap_of
from dltui.workloads.contract import Context, Workload


def _epoch(pipeline: Any) -> Iterator[Any]:
    """Dropping this stops the pipeline, so nothing of one epoch runs on into the next."""
    try:
        yield from pipeline
    except BaseException:
        pipeline.stop()
        raise
    # A finished pipeline idles for up to 0.1 s before it notices the stop. That is no part of the loading.
    threading.Thread(target=pipeline.stop, name="dltui-stop").start()


def flowing(
    pipeline: Any, rebuild: Callable[[], Any] | None, context: Context, detail: str = "SPDL pipeline"
) -> Workload:
    tap = tap_of(pipeline)
    if tap is None:
        context.warn("This pipeline was built too early for its stages to be seen. Pass a function that builds it.")
    if tap and tap.repeats:
        return Workload(pipeline, detail, close=pipeline.stop)
    if rebuild is None:
        return Workload(_epoch(pipeline), detail)
    return Workload(_epoch(pipeline), detail, renew=lambda: _epoch(rebuild()))
