"""Epochs on one running pipeline. With a new one for each, SPDL would take up to 0.1 s to notice each end."""

from __future__ import annotations

import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any


class _Source:
    """It gives no path until the consumer asks for an epoch, or that epoch's work would count in the one before."""

    def __init__(self) -> None:
        self.asked: queue.SimpleQueue[Sequence[str]] = queue.SimpleQueue()

    def __iter__(self) -> Iterator[str]:
        return iter(self.asked.get())


class Epochs:
    def __init__(self, paths: Sequence[str], build: Callable[[Iterable[str]], Any]) -> None:
        self._paths = paths
        self._build = build
        self._source = _Source()
        self._pipeline = build(self._source)

    def run(self) -> Iterator[Any]:
        """One epoch. Dropping it unfinished stops the pipeline, and the next one gets a new pipeline."""
        if self._pipeline is None:
            self._source = _Source()
            self._pipeline = self._build(self._source)
        self._source.asked.put(self._paths)
        try:
            yield from self._pipeline
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.stop()
            self._source.asked.put(())  # SPDL's thread is still waiting for one
