"""TensorBoard, through the SummaryWriter of torch or of tensorboardX.

The figures go into the job's own file, as TensorBoard may stop reading a file once its folder has a newer one.
"""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from dltui.probe.safety.inspecting import attributes, if_imported, is_a
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.trackers.feed import Feed
from dltui.protocol.commands import TrackerFigures


def _open_file_of(writer: object) -> Any:
    """A closed SummaryWriter would begin a new file if it were called itself."""
    file = attributes(writer).get("file_writer")
    return file if "event_writer" in attributes(file) else None


class TensorBoardRuns:
    def __init__(self) -> None:
        self._writers: list[weakref.ref[Any]] = []
        os.register_at_fork(after_in_child=self._writers.clear)

    def add(self, writer: object) -> None:
        self._writers[:] = [*(each for each in self._writers if each() is not None), weakref.ref(writer)]

    def _oldest_file(self) -> Any:
        """Later ones are mostly for the validation, or for hyperparameters."""
        return next(filter(None, (_open_file_of(each()) for each in self._writers[:])), None)

    def has_open_run(self) -> bool:
        return self._oldest_file() is not None

    def log(self, figures: TrackerFigures) -> None:
        if (file := self._oldest_file()) is None:
            return
        package = "tensorboardX" if is_a(file, "tensorboardX.writer", "FileWriter") else "tensorboard.compat"
        summary = if_imported(f"{package}.proto.summary_pb2", "Summary")
        values = [summary.Value(tag=name, simple_value=value) for name, value in figures["values"].items()]
        file.add_summary(summary(value=values), figures["step"])  # One event takes one place in the job's queue.


_runs = TensorBoardRuns()
_feed = Feed(_runs)


@transparent
def _init(original: Callable[..., Any], writer: Any, /, *args: Any, **kwargs: Any) -> None:
    original(writer, *args, **kwargs)
    _feed.note(lambda: _runs.add(writer))


def install(module: str) -> None:
    Patches().wrap(sys.modules[module].SummaryWriter, "__init__", _init)
