"""Getting a verdict that is fresh enough to act on, over as many attempts as that takes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.attempt import Attempt
from dltui.frameworks.torch.live.feed import feed_of
from dltui.frameworks.torch.live.hiring import give_feed
from dltui.frameworks.torch.live.loading import Recipe
from dltui.frameworks.torch.live.verdict import Verdict

_MOST_ATTEMPTS = 4


class Examiner:
    def __init__(self, outstanding_indices: Callable[[], list[Any]], is_wanted: Callable[[], bool]) -> None:
        self._outstanding_indices, self._is_wanted = outstanding_indices, is_wanted
        self.attempt: Attempt | None = None
        self._attempts = 0

    def count_attempts_afresh(self) -> None:
        self._attempts = 0

    def forget(self) -> None:
        self.attempt = None

    def verdict(self, iterator: Any, recipe: Recipe) -> Verdict | None:
        """Ask before each of the job's calls. It is None while there is more to watch, or to wait for."""
        attempt = self.attempt
        if attempt and not attempt.is_observing:
            verdict = attempt.verdict()
            if verdict is None or attempt.still_holds(verdict, recipe):
                return verdict
            attempt = None
        if attempt is None or attempt.iterator() is not iterator:
            attempt = self._begin_attempt(iterator, recipe)
        give_feed(iterator).before_call()
        attempt.before_call()
        return None

    def after_call(self, iterator: Any, batch: Any) -> None:
        attempt, feed = self.attempt, feed_of(iterator)
        if attempt and attempt.is_observing and attempt.iterator() is iterator and feed:
            for indices in feed.indices_of(batch):
                attempt.after_call(iterator, indices, batch)

    def _begin_attempt(self, iterator: Any, recipe: Recipe) -> Attempt:
        self._attempts += 1
        if self._attempts > _MOST_ATTEMPTS:
            raise Obstacle("it could not be tried, as its epoch ended or its dataset changed each time")
        if feed_of(iterator) is None:
            give_feed(iterator).learn(self._outstanding_indices())
        self.attempt = Attempt(iterator, recipe)
        weakref.finalize(iterator, self._forget_unless_wanted)
        return self.attempt

    def _forget_unless_wanted(self) -> None:
        """An attempt holds the dataset, which the job may want to free."""
        if not self._is_wanted():
            self.forget()
