"""Files that were opened before a worker was forked. All workers then share one position in each."""

from __future__ import annotations

import io
import os
import stat
import sys
import weakref
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dltui.frameworks.torch.timing.dataset_inspection import reachable
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.inspecting import attributes, is_exactly
from dltui.probe.safety.source import SourceLine, assignment_of
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import HazardFacts

_MOST_HOLDERS = 12
_MOST_INSIDE = 24
_MOST_NAMES = 200
_CHECKS = 6


def _raw_file(value: Any) -> io.FileIO | None:
    if type(value) is io.TextIOWrapper:
        value = value.buffer
    if is_exactly(value, io.BufferedReader, io.BufferedRandom):
        value = value.raw
    if type(value) is io.FileIO and not value.closed and value.readable():
        return value
    return None


def _position(file: io.FileIO | None) -> int | None:
    with ignoring(OSError, ValueError):
        if file is not None and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return os.lseek(file.fileno(), 0, os.SEEK_CUR)
    return None


def _held_files(dataset: Any) -> Iterator[tuple[Any, str, io.FileIO]]:
    holders = list(islice(reachable(dataset), _MOST_HOLDERS))
    if any(type(each).__module__ == "multiprocessing.synchronize" for each in holders):
        return  # the workers take turns under a lock
    for holder in (*holders, sys.modules.get(type(dataset).__module__)):
        for name, value in list(islice(attributes(holder).items(), _MOST_NAMES)):
            is_nested_dataset = name in ("dataset", "datasets")
            inside = () if is_nested_dataset else islice(reachable(value), _MOST_INSIDE)
            if file := next(filter(None, map(_raw_file, inside)), None):
                yield holder, name, file


class InheritedFiles:
    """Make it as a forked worker starts. Reads that do not move the position, as through a memory map, are safe."""

    def __init__(self, reporter: Reporter, dataset: Any, worker: int) -> None:
        self._reporter = reporter
        self._worker = worker
        self._checks_left = _CHECKS
        self._files = [
            (weakref.ref(file), _position(file), type(holder), name) for holder, name, file in _held_files(dataset)
        ]

    @property
    def wanted(self) -> bool:
        return bool(self._files and self._checks_left)

    def check(self) -> None:
        """After a fetch."""
        self._checks_left -= 1
        for file, began_at, kind, name in self._files:
            if _position(file()) not in (None, began_at):
                self._checks_left = 0
                self._tell(name, assignment_of(kind, name))
                return

    def _tell(self, name: str, line: SourceLine | None) -> None:
        facts: HazardFacts = {"workers": [self._worker], "name": name}
        if line:
            facts["line"] = line.name
            self._reporter.tell_of(line)
        self._reporter.emit({"type": "hazard", "cause": "shared_handle", "facts": facts})
