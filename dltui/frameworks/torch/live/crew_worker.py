"""One of the workers that dltui starts. After each batch it makes sure that the verdict still holds."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live import generators
from dltui.frameworks.torch.live.cells import Cell
from dltui.frameworks.torch.live.channel import Outbox, pack, pack_batch
from dltui.frameworks.torch.live.isolation import name_process, open_descriptors
from dltui.frameworks.torch.live.loading import Recipe, become_worker, start_worker, with_torch_threads
from dltui.frameworks.torch.live.opened_files import FileVersions, OpenedFiles
from dltui.frameworks.torch.live.reads import Reads
from dltui.frameworks.torch.live.snapshot import Snapshot, lasting
from dltui.frameworks.torch.live.verdict import Verdict
from dltui.probe.safety import this_process
from dltui.protocol.wire import ADDED_WORKER_NAME

_IS_A_BATCH = 0  # The probe times the hand-off of each pair that begins with a number, as torch's do.


class Task(NamedTuple):
    indices: Any


class NewEpoch(NamedTuple):
    """For a worker that is kept between epochs."""

    base_seed: int | None
    """With one, it draws what the job's own new worker would."""


class Terms(NamedTuple):
    recipe: Recipe
    verdict: Verdict
    workers: int
    replaces_workers: bool
    is_kept: bool
    measure: Callable[[], None] | None
    """It starts the probe in a worker."""


class _RememberedFiles:
    """The files that a worker has opened. One that stays between epochs may hold their contents in a cache."""

    def __init__(self) -> None:
        self._opened, self._inherited = OpenedFiles(), open_descriptors()
        self._versions = FileVersions(())

    def note_batch(self) -> None:
        held = {os.path.realpath(f"/proc/self/fd/{each}") for each in open_descriptors() - self._inherited}
        self._versions.add(self._opened.take() | held)

    def check(self) -> None:
        if changed := self._versions.changed():
            raise Obstacle(f"{changed[0]} has changed, and workers that are kept alive may hold its old contents")


class _Worker:
    def __init__(self, cell: Cell, terms: Terms) -> None:
        self._cell, self._terms = cell, terms
        self._recipe, self._verdict = terms.recipe, terms.verdict
        self._has_started = False
        self._generators: generators.Generators = {}
        self._inherited = [(each, generators.state_of(each)) for each in terms.recipe.own_generators().values()]
        self._files = _RememberedFiles() if terms.is_kept and terms.verdict.remembers else None

    def begin_epoch(self, base_seed: int | None) -> None:
        number, workers = self._cell.number, self._terms.workers
        if self._files:
            self._files.check()
        if base_seed is not None:
            self._start_as_torch_does(base_seed)
        elif not self._has_started:
            self._generators = start_worker(self._recipe, number, workers, generators.fresh_seed())
            # The user's function may seed each worker alike, which would repeat what earlier ones have drawn.
            generators.seed_all(self._generators, generators.fresh_seed())
        if not self._has_started:
            self._has_started = True
            self._prepare()
        self._undrawn = {} if self._verdict.drawn else generators.checksums(self._generators)

    def _start_as_torch_does(self, base_seed: int) -> None:
        number = self._cell.number
        become_worker(self._recipe, number, self._terms.workers, base_seed + number)
        if self._has_started and not self._verdict.is_random:
            return
        for generator, state in self._inherited:
            generators.restore(generator, state)
        generators.seed_as_torch_does(base_seed, number)
        if self._recipe.init:
            self._recipe.init(number)
        self._generators = generators.global_generators() | self._recipe.own_generators()
        if self._has_started:
            self._snapshot.moves()  # What that function has set is not the loading's doing.

    def _prepare(self) -> None:
        if self._terms.measure:
            this_process.is_worker = False  # The probe starts only in a process that has none yet.
            self._terms.measure()
        self._fetcher = self._recipe.fetcher()
        self._snapshot = Snapshot(self._recipe.roots, self._verdict.unread, is_thorough=False)
        holders = {kind for kind, _ in self._verdict.unread}
        self._reads = Reads(kind for key, kind in self._snapshot.classes().items() if key in holders)
        self._is_checking_state = not (self._terms.replaces_workers and self._verdict.kept_state)

    def _check(self) -> None:
        self._cell.check()
        self._reads.check_unread(self._verdict.unread)
        if self._undrawn and (drawn := generators.drawn_from(self._undrawn, generators.checksums(self._generators))):
            raise Obstacle(f"the loading has begun to draw from {min(drawn)}")
        if self._is_checking_state:
            for move in lasting(self._snapshot.moves(), bool(self._verdict.drawn)):
                if move.name not in self._verdict.changed_in_workers:
                    raise Obstacle(f"the loading has begun to change {move.name}")

    def load(self, indices: Any) -> Any:
        batch = self._fetcher.fetch(indices)
        self._check()
        if self._files:
            self._files.note_batch()
        return batch


def work(cell: Cell, terms: Terms) -> None:
    name_process(ADDED_WORKER_NAME)
    with_torch_threads(terms.verdict.threads, lambda: _serve(cell, terms))


def _serve(cell: Cell, terms: Terms) -> None:
    outbox, loader = Outbox(), _Worker(cell, terms)
    try:
        while not cell.channel.is_hung_up:
            message = cell.channel.receive()
            if isinstance(message, NewEpoch):
                loader.begin_epoch(message.base_seed)
                continue
            began = monotonic()
            batch = loader.load(message.indices)
            outbox.put(cell.channel, pack_batch((_IS_A_BATCH, (batch, monotonic() - began))))
            del batch
    except BaseException as error:
        outbox.put(cell.channel, pack(cell.obstacle_for(error)))
        with suppress(EOFError, OSError):
            while True:  # It stays until the job has heard of it.
                cell.channel.receive()
    finally:
        sys.modules["multiprocessing.util"]._run_finalizers()  # The probe sends its last figures.
