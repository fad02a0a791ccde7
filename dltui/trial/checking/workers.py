"""Seeing, in the loader's real workers, which states their random generators go through."""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
import sys
from collections.abc import Iterator
from typing import Any

from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.patching import Patches
from dltui.trial.held.generators import generators_of, states_of

_MOST_WORKERS = 16
_STATES = 64
_CALLS = 12
_SLOT = struct.Struct(f"{_STATES}q")


def _worker() -> int | None:
    info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    return info and info.id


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
        patches, kind = Patches(), type(self._loader.dataset)
        for name in ("__getitems__", "__getitem__") if self._loader.can_be_indexed and self._loader.workers else ():
            if owner := next((base for base in kind.__mro__ if name in vars(base)), None):
                with contextlib.suppress(TypeError):  # A built-in class cannot be changed, and draws nothing.
                    patches.wrap(owner, name, self._load)
                break
        try:
            yield
        finally:
            patches.undo()

    def take(self) -> dict[int, set[int]]:
        """By worker, since this was last called. One that has drawn nothing has no states."""
        slots = {worker: set(states) for worker, states in enumerate(_SLOT.iter_unpack(self._memory[:])) if any(states)}
        self._memory[:] = bytes(len(self._memory))
        return {worker: states - {0, 1} for worker, states in slots.items()}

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
        if (worker := _worker()) is not None and worker < _MOST_WORKERS and self._calls > 1:
            written = [1, *self._states, *[0] * _STATES][:_STATES]  # The 1 shows that it has been seen.
            _SLOT.pack_into(self._memory, worker * _SLOT.size, *written)
