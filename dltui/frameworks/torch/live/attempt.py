"""Watching two of the job's calls, and then trying its loader in copies while the training goes on."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from time import monotonic, sleep
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live import generators
from dltui.frameworks.torch.live.digests import digest_of
from dltui.frameworks.torch.live.judging import Delivered, Judge, Observed
from dltui.frameworks.torch.live.loading import Recipe
from dltui.frameworks.torch.live.snapshot import Snapshot
from dltui.frameworks.torch.live.verdict import Verdict
from dltui.probe.safety.inspecting import describe_error
from dltui.probe.safety.threads import start_unseen_thread

_BATCHES = 2
_VERDICT_LASTS_S = 60


class Attempt:
    def __init__(self, iterator: Any, recipe: Recipe) -> None:
        self.iterator = weakref.ref(iterator)
        self._recipe = recipe
        self.is_observing = True
        self._observed = Observed(iterator._num_workers)
        if not iterator._num_workers:
            self._observed.threads = sys.modules["torch"].get_num_threads()
        self._snapshot: Snapshot | None = Snapshot(recipe.roots)
        self._has_expired = False
        self._after_call: dict[str, int] | None = None
        self._call_began = monotonic()
        self._outcome: Verdict | Obstacle | None = None

    def before_call(self) -> None:
        if self._after_call and self._snapshot:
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
        if self._snapshot and not observed.own_workers:
            observed.loading_moves += self._snapshot.moves()
        self._after_call, self._call_began = generators.checksums(generators.global_generators()), monotonic()
        if len(observed.batches) == _BATCHES:
            self.is_observing = False
            judge = Judge(self._recipe, observed, iterator._sampler_iter)
            if not observed.own_workers:
                self._snapshot = None  # New workers will get whatever the dataset is by then, as the job expects.
            start_unseen_thread(lambda: self._await(judge))

    def _await(self, judge: Judge) -> None:
        try:
            self._outcome = judge.verdict()
        except Obstacle as obstacle:
            self._outcome = Obstacle(obstacle.reason, obstacle.remedy)
        except Exception as error:
            self._outcome = Obstacle(f"trying it in copies of the job failed with {describe_error(error)}")
        start_unseen_thread(partial(_expire_later, weakref.ref(self)))

    def expire(self) -> None:
        """The snapshot keeps alive whatever the job has replaced since."""
        self._has_expired, self._snapshot = True, None

    def verdict(self) -> Verdict | None:
        """None while the copies are at work. Raises Obstacle if they have found one."""
        if isinstance(self._outcome, Obstacle):
            raise Obstacle(self._outcome.reason, self._outcome.remedy)
        return self._outcome

    def still_holds(self, verdict: Verdict, recipe: Recipe) -> bool:
        """The job's own workers would not see what has been edited since they were compared with new ones."""
        snapshot = self._snapshot
        if self._has_expired:
            return False
        if not self._observed.own_workers:
            return type(recipe.dataset) is type(self._recipe.dataset)
        if snapshot is None or not recipe.is_same(self._recipe):
            return False
        moves = snapshot.moves()
        if verdict.unread:  # What lies behind those may be the last step's tensors, which must not be kept alive.
            self._snapshot = Snapshot(recipe.roots, verdict.unread)
        return not any(verdict.unread.isdisjoint(each.way) for each in moves)


def _expire_later(find_attempt: Callable[[], Attempt | None]) -> None:
    sleep(_VERDICT_LASTS_S)
    if attempt := find_attempt():
        attempt.expire()
