"""Finding out whether other workers would load what the job does.

Copies of the job load two batches that it has loaded already: in both orders, twice as another worker, and with other
seeds. Whatever differs between them, or from the job's own batches, must be explained by the seeds alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.cells import Work
from dltui.frameworks.torch.live.copies import Copies
from dltui.frameworks.torch.live.digests import Digest, differing
from dltui.frameworks.torch.live.experiments import Experiment, Loaded, Role, SamplerDraws, load_on_request, run_sampler
from dltui.frameworks.torch.live.generators import fresh_seed
from dltui.frameworks.torch.live.loading import Recipe, with_torch_threads
from dltui.frameworks.torch.live.snapshot import Move, lasting
from dltui.frameworks.torch.live.verdict import Verdict

LEAST_PATIENCE_S = 5.0
_MORE_SEEDS = 8
_FEW_THREADS = 4  # With more in each worker, their spinning would crowd the cores.
_MOST_FILES = 8  # The job looks at each of them before every batch.
_BATCHES_BETWEEN_DRAWS = 32  # The sampler is forked again after each draw that could not be foreseen.


class Delivered(NamedTuple):
    indices: Any
    digest: Digest


@dataclass
class Observed:
    """What the job itself was seen to do."""

    own_workers: int
    threads: int = 1
    """How many torch has for the loading."""
    batches: list[Delivered] = field(default_factory=list)
    loading_moves: list[Move] = field(default_factory=list)
    training_moves: list[Move] = field(default_factory=list)
    training_draws: set[str] = field(default_factory=set)
    load_s: float = 0.0
    """The longest that a batch may have taken to load."""


def _check_sampler(sampler: SamplerDraws, training_draws: set[str]) -> None:
    for name in sorted(training_draws):
        if sampler.draws[name] > 1 + sampler.batches / _BATCHES_BETWEEN_DRAWS:
            raise Obstacle(
                f"its sampler draws from {name} as it goes, and so does the training step, "
                "so the next batches cannot be known in advance",
                "Give the sampler a generator of its own.",
            )


class Judge:
    """Making one forks the job. `verdict` then waits for the copies, in any thread."""

    def __init__(self, recipe: Recipe, observed: Observed, sampler: Iterator[Any]) -> None:
        self._observed, self._seed = observed, fresh_seed()
        workers = max(1, observed.own_workers)
        usual = Role(0, workers, self._seed)
        others = [usual, Role(workers, workers + 1, self._seed), usual._replace(seed=fresh_seed())]

        starts: list[Work] = [
            partial(load_on_request, recipe=recipe, role=usual, training_moves=observed.training_moves),
            *(partial(load_on_request, recipe=recipe, role=role, training_moves=[]) for role in others),
            lambda cell: with_torch_threads(observed.threads, partial(load_on_request, cell, recipe, usual, [])),
            partial(run_sampler, indices=sampler),
        ]
        self._copies = Copies(len(starts), lambda cell: starts[cell.number](cell), is_trial=True)
        self._patience_s = max(LEAST_PATIENCE_S, 5 * observed.load_s)
        *self._experiments, self._threaded = (Experiment(each, self._patience_s) for each in self._copies.each[:-1])
        self._usual, self._reversed, self._other_worker, self._other_seeds = self._experiments
        self._random_fields: set[str] = set()

    def verdict(self) -> Verdict:
        """Raises Obstacle if other workers would not do."""
        try:
            self._load()
            verdict = self._weigh()
            _check_sampler(self._copies.each[-1].receive(self._patience_s), self._observed.training_draws)
            return verdict
        finally:
            self._copies.let_go()

    def _load(self) -> None:
        first, second = (each.indices for each in self._observed.batches)
        seeds = self._seed, self._seed + 1
        requests = {
            self._usual: [(first, seeds[0]), (second, seeds[1])],
            self._reversed: [(second, seeds[1]), (first, seeds[0])],
            self._other_worker: [(first, seeds[0]), (first, seeds[0])],
            self._other_seeds: [(first, fresh_seed()), (second, fresh_seed())],
        }
        for turn in range(2):
            for experiment, own in requests.items():
                experiment.ask(*own[turn])
            for experiment in requests:
                experiment.next_result()

    def _differences(self, digests: list[Digest]) -> list[str]:
        """From the usual copy's two batches, or from its first."""
        pairs = zip(self._usual.results, digests, strict=False)
        return [name for usual, other in pairs for name in differing(usual.digest, other)]

    def _try_more_seeds(self, names: list[str], draws: bool) -> None:
        """To learn whether these fields are random. One that is rarely augmented may need several seeds to show it."""
        for _ in range(_MORE_SEEDS if draws or self._random_fields else 0):
            if self._random_fields.issuperset(names):
                break
            for batch in self._observed.batches:
                self._other_seeds.ask(batch.indices, fresh_seed())
            self._random_fields.update(self._differences([self._other_seeds.next_result().digest for _ in range(2)]))

    def _check_workers_agree(self) -> None:
        if names := self._differences([self._other_worker.results[0].digest]):
            raise Obstacle(
                f"{names[0]} differs from one worker to the next, though the indices and the seeds are the same",
                "A sample must depend only on its index and on seeded generators, not on the worker or the clock.",
            )

    def _check_order(self, kept_state: list[Move], draws: bool) -> None:
        """Augmentation may mix in samples that its worker loaded before, as a mosaic does."""
        names = self._differences([each.digest for each in reversed(self._reversed.results)])
        if not names:
            return
        may_be_mixing = False
        if self._observed.own_workers and kept_state:
            self._try_more_seeds(names, draws)
            may_be_mixing = self._random_fields.issuperset(names)
        tell_samples_apart = set(differing(*(each.digest for each in self._usual.results))) - self._random_fields
        if not (may_be_mixing and tell_samples_apart):
            where = f"in {kept_state[0].name}" if kept_state else "in a place that dltui cannot see"
            raise Obstacle(
                f"{names[0]} depends on what was loaded before it, as the loading keeps state {where}",
                "Each worker gets a copy of that state, so work it out from the index or seed it in a worker_init_fn.",
            )

    def _check_repetition(self, draws: bool) -> None:
        """Loading one batch twice shows what counts on, where a cache would rest, and what the batch has not copied."""
        again = self._other_worker.results[1]
        if counts := [each for each in lasting(again.changes, draws) if each.is_count]:
            raise Obstacle(
                f"the loading counts on in {counts[0].name}, and other workers would be at another count",
                f"Check that no sample depends on {counts[0].name}, as each worker gets a copy of its own.",
            )
        if again.shares_with_last and not self._observed.own_workers:
            raise Obstacle(
                "its batches hold the dataset's own objects, which an edit of a worker's batch would not reach",
                "Check that the training never edits a batch in place.",
            )

    def _compare_with_the_job(self, draws: bool) -> bool:
        """Returns whether the values differ by rounding."""
        delivered = [each.digest for each in self._observed.batches]
        self._try_more_seeds(self._differences(delivered), draws)
        names = set(self._differences(delivered)) - self._random_fields
        for usual, own in zip(self._usual.results, delivered, strict=True):
            for name in differing(usual.digest, own):
                is_in_both = name in own and name in usual.digest
                is_rounded = is_in_both and own[name].differs_by_rounding(usual.digest[name])
                if name in names and (self._observed.own_workers or not is_rounded):
                    raise self._unlike_the_job(name)
        return bool(names)

    def _can_keep_threads(self) -> bool:
        """A large sum comes out the same only on as many threads, and the next sample may be the first large one."""
        first = self._observed.batches[0]
        try:
            self._threaded.ask(first.indices, self._seed)
            loaded = self._threaded.next_result()
        except Obstacle:
            return False
        is_affordable = self._observed.threads <= _FEW_THREADS or not loaded.has_started_threads
        return is_affordable and not differing(loaded.digest, first.digest)

    def _unlike_the_job(self, name: str) -> Obstacle:
        if self._observed.own_workers:
            return Obstacle(
                f"a new worker gives another {name} than the job's own did for the same indices, "
                "so their dataset is no longer what the training's process holds"
            )
        return Obstacle(
            f"a worker gives another {name} than the training's own process did for the same indices",
            "A sample must depend only on its index and on seeded generators.",
        )

    def _copied_generators(self, drawn: set[str]) -> set[str]:
        usual, *others = (each.results[0].at_start for each in self._experiments)
        return {name for name in drawn if all(other.get(name) == usual.get(name) for other in others)}

    def _weigh(self) -> Verdict:
        results: list[Loaded] = [each for experiment in self._experiments for each in experiment.results]
        drawn = {name for each in results for name in each.drawn}
        draws = bool(drawn)
        self._random_fields.update(self._differences([each.digest for each in self._other_seeds.results]))
        kept_state = lasting(self._usual.results[1].changes + self._reversed.results[1].changes, draws)
        self._check_workers_agree()
        self._check_order(kept_state, draws)
        if noted := lasting(self._observed.loading_moves, draws):
            raise Obstacle(
                f"the loading changes {noted[0].name}, and with workers the training would no longer see that",
                f"Check that nothing but the loading needs {noted[0].name}, as each worker gets a copy of its own.",
            )
        self._check_repetition(draws)
        is_rounded, threads = self._compare_with_the_job(draws), 1
        is_random = draws or bool(self._random_fields)
        if self._observed.threads > 1 and not is_random:
            is_rounded = not self._can_keep_threads()
            threads = 1 if is_rounded else self._observed.threads
        return Verdict(
            drawn=frozenset(drawn),
            copied=frozenset(self._copied_generators(drawn)),
            is_random=is_random,
            threads=threads,
            remembers=any(not move.is_in_transform for each in results for move in each.changes),
            is_rounded=is_rounded,
            kept_state=kept_state[0].name if kept_state else None,
            changed_in_workers=frozenset(move.name for each in results for move in lasting(each.changes, draws)),
            unread=frozenset(self._usual.results[1].unread),
            common_files=tuple(sorted(self._usual.results[0].files & self._usual.results[1].files)[:_MOST_FILES]),
            load_s=max(each.seconds for each in results),
            batch_bytes=max(each.size for each in results),
            batch_descriptors=max(each.descriptors for each in results),
        )
