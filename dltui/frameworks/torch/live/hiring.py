"""Finding an iterator the workers that a change asks for: new ones, the job's own, or those of the last epoch."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.crew import Crew
from dltui.frameworks.torch.live.crew_worker import Terms
from dltui.frameworks.torch.live.feed import FEED, Feed, OnObstacle
from dltui.frameworks.torch.live.in_process_feed import InProcessFeed
from dltui.frameworks.torch.live.loading import Recipe
from dltui.frameworks.torch.live.pinning import Pinning
from dltui.frameworks.torch.live.settings import Settings
from dltui.frameworks.torch.live.snapshot import Snapshot
from dltui.frameworks.torch.live.verdict import Verdict
from dltui.frameworks.torch.live.workers_feed import WorkersFeed

_KEEPING_BY_HAND = "Keep workers alive only if the training never edits the dataset, as torch's would not see that."

Measure = Callable[[], Callable[[], None] | None]
"""It gives the function that starts the probe in each of a new set of workers, if a session is measuring."""


def give_feed(iterator: Any) -> Feed:
    if FEED not in vars(iterator):
        vars(iterator)[FEED] = WorkersFeed(iterator) if iterator._num_workers else InProcessFeed(iterator)
    return vars(iterator)[FEED]


def _let_go(find_hiring: Callable[[], Hiring | None], loader: object) -> None:
    if hiring := find_hiring():
        hiring.let_go()


class Hiring:
    """For one change, across the job's epochs."""

    def __init__(self, own: Settings, settings: Settings, verdict: Verdict, measure: Measure) -> None:
        self.own = own
        self.settings = settings
        self.verdict = verdict
        self.keeps_workers = settings.persistent and not own.persistent
        self.repeats_the_jobs_workers = verdict.can_repeat_the_jobs_workers(own, settings)
        self._measure = measure
        self._kept: Crew | None = None
        self._kept_for: Callable[[], Feed | None] = lambda: None
        self._loader: weakref.ref[Any] | None = None

    @property
    def remedy(self) -> str:
        """What the user must see to before making the same change in the code, where nothing watches the dataset."""
        if self.keeps_workers:
            return f"{self.verdict.remedy} {_KEEPING_BY_HAND}".strip()
        return self.verdict.remedy

    def check_keeping(self, recipe: Recipe) -> None:
        """Raises Obstacle if workers that stay could come to differ from new ones unnoticed."""
        if state := self.verdict.kept_state:
            raise Obstacle(f"the loading keeps changing {state}, which new workers begin afresh in each epoch")
        if not Snapshot(recipe.roots, self.verdict.unread).is_complete:
            raise Obstacle(
                "its dataset is too large for dltui to see whether the training edits it between epochs",
                _KEEPING_BY_HAND,
            )

    def _keep_for(self, feed: Feed, loader: Any) -> None:
        """The kept workers are in use while this feed has them, and end with this loader."""
        self._kept_for = weakref.ref(feed)
        if self.keeps_workers and loader is not None:
            self._loader = weakref.ref(loader, partial(_let_go, weakref.ref(self)))

    def let_go(self) -> None:
        self._kept = None

    def _new_crew(self, iterator: Any, recipe: Recipe) -> Crew:
        def make_pinning() -> Pinning | None:
            if self.own.workers and iterator._data_queue is not iterator._worker_result_queue:
                return Pinning(iterator)
            return None  # An iterator without workers pins each batch itself.

        is_watched = self.keeps_workers or not self.own.workers
        snapshot = Snapshot(recipe.roots, self.verdict.unread) if is_watched else None
        terms = Terms(
            recipe, self.verdict, self.settings.workers, bool(self.own.workers), self.keeps_workers, self._measure()
        )
        crew = Crew(terms, snapshot, make_pinning)
        if self.keeps_workers:
            self._kept = crew
        return crew

    def _kept_crew(self, recipe: Recipe) -> Crew | None:
        """The last epoch's crew, if it is free and new workers would get just the same dataset."""
        crew, user = self._kept, self._kept_for()
        is_in_use = user is not None and user.workers is crew
        if crew is None or is_in_use or not crew.terms.recipe.is_same(recipe):
            return None
        if crew.is_as_new(self.repeats_the_jobs_workers):
            return crew
        return None

    def _started_crew(self, iterator: Any, recipe: Recipe) -> Crew:
        crew = self._new_crew(iterator, recipe)
        crew.begin_epoch(None)
        return crew

    def _feed_for(self, iterator: Any, recipe: Recipe) -> Feed:
        feed = give_feed(iterator)
        if isinstance(feed, InProcessFeed):
            feed.new_crew = lambda living: self._started_crew(living, recipe)
        return feed

    def join_epoch(self, iterator: Any, loader: Any, on_obstacle: OnObstacle) -> None:
        recipe = Recipe.of(iterator, loader)
        feed = self._feed_for(iterator, recipe)
        workers = feed.workers
        if isinstance(feed, WorkersFeed) and self.settings.workers == self.own.workers and not feed.resting:
            workers = feed.own_workers
        elif not (isinstance(workers, Crew) and workers.terms.workers == self.settings.workers):
            workers = self._started_crew(iterator, recipe)
        self._keep_for(feed, loader)
        feed.start(workers, self.settings, self.own, on_obstacle)

    def begin_epoch(self, iterator: Any, loader: Any, on_obstacle: OnObstacle) -> None:
        if not self.keeps_workers:
            self.join_epoch(iterator, loader, on_obstacle)
            return
        recipe = Recipe.of(iterator, loader)
        feed = self._feed_for(iterator, recipe)
        crew = self._kept_crew(recipe) or self._new_crew(iterator, recipe)
        crew.begin_epoch(iterator._base_seed if self.repeats_the_jobs_workers else None)
        self._keep_for(feed, loader)
        feed.start(crew, self.settings, self.own, on_obstacle, may_miss=not self.repeats_the_jobs_workers)
