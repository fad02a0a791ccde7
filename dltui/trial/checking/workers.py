"""Seeing, in the loader's real workers, which states their random generators go through."""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator
from typing import Any

from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.patching import Patches
from dltui.trial.held.generators import generators_of, states_of

_MOST_WORKERS = 16
_STATES = 64
_CALLS = 12
_SLOT = struct.Struct(f"?q{_STATES}q")
"""Whether the worker has been seen, how many states it has written, and room for those."""


class WorkerDraws:
    """Forked workers write to memory that they share with this process. Workers that start afresh tell nothing."""

    def __init__(self, loader: HeldLoader) -> None:
        self._loader, self._parent = loader, os.getpid()
        self._memory = mmap.mmap(-1, _MOST_WORKERS * _SLOT.size)
        self._generators: list[Any] = []
        self._last: list[int | None] = []
        self._states: list[int] = []
        self._calls = 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        patches = Patches()
        if self._loader.workers and self._loader.loading_method:
            with contextlib.suppress(TypeError):  # A built-in class cannot be changed, and draws nothing.
                patches.wrap(*self._loader.loading_method, self._load)
        try:
            yield
        finally:
            patches.undo()

    def take(self) -> dict[int, set[int]]:
        """By worker, since this was last called. One that has drawn nothing has no states."""
        slots = enumerate(_SLOT.iter_unpack(self._memory[:]))
        self._memory[:] = bytes(len(self._memory))
        return {worker: set(states[:count]) for worker, (was_seen, count, *states) in slots if was_seen}

    def _load(self, original: Any, dataset: Any, *arguments: Any) -> Any:
        loaded = original(dataset, *arguments)
        if os.getpid() != self._parent and dataset is self._loader.dataset and self._calls < _CALLS:
            self._note(dataset)
        return loaded

    def _note(self, dataset: Any) -> None:
        """After a load, as a dataset may seed or make its generator only then."""
        self._calls += 1
        self._generators = self._generators or generators_of([dataset, self._loader.loader])
        states = states_of(self._generators)
        self._states += [now for now, last in zip(states, self._last, strict=False) if now and now != last]
        self._last = states
        worker = self._loader.worker_in_this_process()
        if worker is not None and worker < _MOST_WORKERS and self._calls > 1:
            written = self._states[:_STATES]
            unused = [0] * (_STATES - len(written))
            _SLOT.pack_into(self._memory, worker * _SLOT.size, True, len(written), *written, *unused)
