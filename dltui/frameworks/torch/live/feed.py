"""Giving the job's own iterator batches that were loaded elsewhere.

The iterator stays as it is. A *feed* only takes the place of its fetcher, or of its queues. So when anything goes
wrong, the feed hands the indices back to the job's own loading, and no batch is lost.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from dltui.frameworks.obstacles import Hang, Obstacle, as_obstacle
from dltui.frameworks.torch.live.lookahead import Lookahead, Workers
from dltui.frameworks.torch.live.resting import RestingWorkers
from dltui.frameworks.torch.live.settings import Settings
from dltui.frameworks.torch.timing.prefetch import Buffer
from dltui.probe.safety.faults import ignoring

FEED = "_dltui_feed"
OnObstacle = Callable[[Any, Obstacle], None]
"""It is given the iterator, which by then loads for itself again."""


class Feed:
    """Until it is started, it only notes the indices that pass."""

    def __init__(self, iterator: Any) -> None:
        self._iterator: Callable[[], Any] = weakref.ref(iterator)  # A cycle would keep the job's workers running.
        self.settings: Settings | None = None
        self.resting: RestingWorkers | None = None
        """The job's own workers, if they have not been started."""
        self._on_obstacle: OnObstacle = lambda iterator, obstacle: None
        self.has_served = False
        self._lookahead: Lookahead | None = None

    @property
    def workers(self) -> Workers | None:
        if not self._lookahead:
            return None
        return self._lookahead.workers

    def start(
        self, workers: Workers, settings: Settings, own: Settings, on_obstacle: OnObstacle, may_miss: bool = True
    ) -> None:
        """Batches that were asked of earlier workers still come from them."""
        self.settings = settings
        self._on_obstacle = on_obstacle
        self.has_served = True
        foresees = settings.window > own.window
        if self._lookahead is None:
            self._lookahead = Lookahead(workers, settings.window, foresees, may_miss)
        else:
            self._lookahead.workers, self._lookahead.window = workers, settings.window
            self._lookahead.foresees, self._lookahead.may_miss = foresees, may_miss

    def stop(self, at_once: bool = False) -> None:
        """The job loads for itself from now on."""
        lookahead = self._lookahead
        self._lookahead = None
        self.settings = None
        try:
            if lookahead:
                lookahead.dismiss(at_once)
        finally:
            self._hand_back(lookahead)

    def _hand_back(self, lookahead: Lookahead | None) -> None:
        pass

    def _go_back(self, error: Exception) -> None:
        obstacle = as_obstacle(error)
        self.stop(at_once=isinstance(obstacle, Hang))
        self._on_obstacle(self._iterator(), obstacle)

    def buffer(self) -> Buffer | None:
        """The probe's thread calls this."""
        lookahead, settings = self._lookahead, self.settings
        if not (lookahead and settings):
            return None
        are_done = []
        with ignoring(RuntimeError):  # The job's thread has changed a list meanwhile.
            are_done = [each.slot.is_done for each in lookahead.tickets()[: settings.window] if each.slot]
        ready = sum(are_done)
        return Buffer(len(are_done) - ready, 0, ready, settings.window, settings.workers)

    def learn(self, outstanding: list[Any]) -> None:
        """The indices of the tasks that were sent before it was there, in order. None stands for unknown ones."""

    def before_call(self) -> None:
        """Call it before a call whose indices are wanted."""

    def indices_of(self, batch: Any) -> list[Any]:
        """A list with those of the batch that the call has given, or an empty one if they are unknown."""
        raise NotImplementedError

    def remove(self) -> None:
        """Leaves the iterator as it was. It is for a feed that has never served."""
        raise NotImplementedError


def feed_of(iterator: Any) -> Feed | None:
    return vars(iterator).get(FEED)


def remove_unused_feed(iterator: Any) -> None:
    if (feed := feed_of(iterator)) and not feed.has_served:
        feed.remove()
        del vars(iterator)[FEED]
