"""Timing a parallel external source inside the workers that DALI forks for it."""

from __future__ import annotations

import mmap
from typing import Any

from dltui.frameworks.dali.graph import Callback
from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.frameworks.worker_process import watch_worker_process
from dltui.probe.measure.spans import current
from dltui.probe.safety.inspecting import attributes
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter


class Signpost:
    """Tells a pipeline's workers where to report. They are forked before the job has shown which loader they serve."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, mmap.PAGESIZE)

    def point_to(self, reporter: Reporter) -> None:
        text = f"{reporter.key}\n{reporter.connection.address}".encode(errors="surrogateescape")
        self._memory[0] = 0
        self._memory[1 : len(text) + 2] = text + b"\0"
        self._memory[0] = 1

    def read(self) -> str:
        if not self._memory[0]:
            return ""
        return self._memory[1 : self._memory.find(b"\0", 1)].decode(errors="surrogateescape")


class Worker:
    """It is made just before the fork, and used only in the child."""

    def __init__(self, signpost: Signpost, callbacks: list[Callback]) -> None:
        self._signpost, self._callbacks = signpost, callbacks
        self._destination = ""
        self._connection: Connection | None = None
        self._stages: dict[int, Stage] = {}
        """By the `id` of the user's source."""

    def follow_signpost(self) -> None:
        if (destination := self._signpost.read()) and destination != self._destination:
            self._destination = destination
            self._report_to(*destination.split("\n", 1))

    def stage_of(self, source: Any) -> Stage | None:
        """`source` is the worker's wrapper of the user's callable or iterable."""
        own = attributes(source)
        return self._stages.get(id(own.get("callback", attributes(own.get("source_desc")).get("source"))))

    def _report_to(self, key: str, address: str) -> None:
        if self._connection:
            self._connection.close()
        self._connection = Connection(address)
        reporter = Reporter(self._connection, key)
        current.reporter = current.span = None
        stages = Stages(reporter)  # The parent describes them, with the same names.
        self._stages = {id(each.target): stages.add(each.name) for each in self._callbacks}
        watch_worker_process(reporter)
