"""Watching two of the job's calls, and then trying its loader in copies while the training goes on."""

from __future__ import annotations

import weakref
from time import monotonic
from typing import Any

from dltui.probe.live import generators
from dltui.probe.live.digests import digest_of
from dltui.probe.live.judging import Delivered, Judge, Observed
from dltui.probe.live.loading import Recipe
from dltui.probe.live.obstacles import Obstacle
from dltui.probe.live.snapshot import Snapshot
from dltui.probe.live.verdict import Verdict
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.transport.connection import start_unseen_thread

_BATCHES = 2


class Attempt:
    def __init__(self, iterator: Any, recipe: Recipe) -> None:
        self.iterator = weakref.ref(iterator)
        self.recipe = recipe
        self.began = monotonic()
        self.is_observing = True
        self._observed = Observed(iterator._num_workers)
        self._snapshot = Snapshot(recipe.roots)
        self._after_call: dict[str, int] | None = None
        self._call_began = self.began
        self._outcome: Verdict | Obstacle | None = None

    def before_call(self) -> None:
        if self._after_call:
            now = generators.checksums(generators.global_generators())
            self._observed.training_draws |= generators.drawn_from(self._after_call, now)
            self._observed.training_moves += self._snapshot.moves()
        if not self._observed.own_workers:
            self._call_began = monotonic()

    def after_call(self, iterator: Any, indices: Any, batch: Any) -> None:
        observed = self._observed
        # Each of the job's workers has loaded one batch in the time that all of them take to deliver one.
        observed.load_s = max(observed.load_s, (monotonic() - self._call_began) * max(1, observed.own_workers))
        observed.batches.append(Delivered(indices, digest_of(batch)))
        if not observed.own_workers:
            observed.loading_moves += self._snapshot.moves()
        self._after_call, self._call_began = generators.checksums(generators.global_generators()), monotonic()
        if len(observed.batches) == _BATCHES:
            self.is_observing = False
            judge = Judge(self.recipe, observed, iterator._sampler_iter)
            start_unseen_thread(lambda: self._await(judge))

    def _await(self, judge: Judge) -> None:
        try:
            self._outcome = judge.verdict()
        except Obstacle as obstacle:
            self._outcome = Obstacle(obstacle.reason, obstacle.remedy)
        except Exception as error:
            self._outcome = Obstacle(f"trying it in copies of the job failed with {describe_error(error)}")

    def verdict(self) -> Verdict | None:
        """None while the copies are at work. Raises Obstacle if they have found one."""
        if isinstance(self._outcome, Obstacle):
            raise Obstacle(self._outcome.reason, self._outcome.remedy)
        return self._outcome

    def has_been_edited(self, verdict: Verdict) -> bool:
        """Whether the training has changed anything since the last look that the loading may read."""
        moves = self._snapshot.moves()
        if verdict.unread:  # What lies behind those may be the last step's tensors, which must not be kept alive.
            self._snapshot = Snapshot(self.recipe.roots, verdict.unread)
        return any(verdict.unread.isdisjoint(each.way) for each in moves)
