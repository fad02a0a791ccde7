"""The copies in which a loader is tried. Each loads what it is asked to, and tells what that did."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

from dltui.frameworks.torch.live import generators
from dltui.frameworks.torch.live.aliases import share_a_part
from dltui.frameworks.torch.live.cells import Cell
from dltui.frameworks.torch.live.channel import pack_batch, unpack
from dltui.frameworks.torch.live.copies import Copy
from dltui.frameworks.torch.live.digests import Digest, digest_of
from dltui.frameworks.torch.live.loading import Recipe, start_worker
from dltui.frameworks.torch.live.opened_files import OpenedFiles
from dltui.frameworks.torch.live.parts import Attribute
from dltui.frameworks.torch.live.reads import Reads
from dltui.frameworks.torch.live.snapshot import Move, Snapshot

_SAMPLER_BATCHES, _SAMPLER_S = 128, 0.3


class Role(NamedTuple):
    """The worker that a copy stands for. With 0 `workers`, it loads as the training's own process would."""

    number: int
    workers: int
    seed: int


class Loaded(NamedTuple):
    digest: Digest
    drawn: set[str]
    """The generators that were drawn from."""
    changes: list[Move]
    at_start: dict[str, int]
    """A checksum of each generator, as `worker_init_fn` left it."""
    unread: set[Attribute]
    files: set[str]
    has_started_threads: bool
    shares_with_last: bool
    """Whether it holds an object that the last batch did too."""
    seconds: float
    size: int
    descriptors: int


def _count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


def load_on_request(cell: Cell, recipe: Recipe, role: Role, training_moves: list[Move]) -> None:
    """Each request has indices, and a seed for every source of randomness that can be found."""
    generators.seed_entropy(role.seed)
    if role.workers:
        found = start_worker(recipe, role.number, role.workers, role.seed)
    else:
        found = generators.global_generators() | recipe.own_generators()
    at_start, fetcher = generators.checksums(found), recipe.fetcher()
    snapshot = Snapshot(recipe.roots, is_thorough=bool(training_moves))
    reads = Reads(snapshot.classes().values() if training_moves else ())
    opened, batch = OpenedFiles(), None
    while True:
        index, seed = cell.channel.receive()
        generators.seed_all(found, seed)
        generators.seed_entropy(seed)
        before = generators.checksums(found)
        threads = _count_threads()
        began = monotonic()
        last, batch = batch, fetcher.fetch(index)
        seconds = monotonic() - began
        changes = snapshot.moves()
        files = opened.take()
        cell.check()
        drawn = generators.drawn_from(before, generators.checksums(found))
        unread = reads.unread_ways_to(training_moves, recipe.roots)
        shares_with_last = share_a_part(last, batch)
        packed = pack_batch(batch)
        digest = digest_of(unpack(packed))
        cell.channel.send(
            Loaded(
                digest=digest,
                drawn=drawn,
                changes=changes,
                at_start=at_start,
                unread=unread,
                files=files,
                has_started_threads=_count_threads() > threads,
                shares_with_last=shares_with_last,
                seconds=seconds,
                size=max(len(packed.pickled), sum(field.size for field in digest.values())),
                descriptors=len(packed.descriptors),
            )
        )


class Experiment:
    """The job's side of `load_on_request`."""

    def __init__(self, copy: Copy, patience_s: float) -> None:
        self._copy, self._patience_s = copy, patience_s
        self.results: list[Loaded] = []

    def ask(self, index: Any, seed: int) -> None:
        try:
            self._copy.channel.send((index, seed))
        except OSError:
            self._copy.receive(self._patience_s)  # It has ended, and this tells why.
            raise

    def next_result(self) -> Loaded:
        self.results.append(self._copy.receive(self._patience_s))
        return self.results[-1]


class SamplerDraws(NamedTuple):
    batches: int
    draws: Counter[str]
    """For each global generator, in how many of those batches the sampler drew from it."""


def run_sampler(cell: Cell, indices: Iterator[Any]) -> None:
    found, deadline = generators.global_generators(), monotonic() + _SAMPLER_S
    before = generators.checksums(found)
    draws = Counter[str]()
    batches = 0
    for _ in islice(indices, _SAMPLER_BATCHES):
        after = generators.checksums(found)
        draws.update(generators.drawn_from(before, after))
        before, batches = after, batches + 1
        if monotonic() > deadline:
            break
    cell.channel.send(SamplerDraws(batches, draws))
