"""Giving a new iterator its feed, while a change is in force."""

from __future__ import annotations

import sys
from typing import Any

from dltui.frameworks.obstacles import Obstacle, as_obstacle
from dltui.frameworks.torch.live.feed import OnObstacle, feed_of
from dltui.frameworks.torch.live.hiring import Hiring, give_feed
from dltui.frameworks.torch.live.resting import RestingWorkers
from dltui.frameworks.torch.live.settings import Settings, check_iterator
from dltui.frameworks.torch.spec import TORCH_MODULE
from dltui.probe.safety.patching import Patches


class EpochStart:
    def __init__(self, hiring: Hiring, iterator: Any, loader: Any, patches: Patches) -> None:
        """The iterator's `__init__` is about to run. Undo the patches when it has."""
        self._hiring = hiring
        self._iterator = iterator
        self._loader = loader
        self._tasks_held_back = 0
        self._resting: RestingWorkers | None = None
        if type(iterator) is not sys.modules[TORCH_MODULE]._MultiProcessingDataLoaderIter:
            return
        # Its first tasks wait for the feed, which cannot be made before the queues are.
        patches.set(iterator, "_try_put_index", self._hold_task_back)
        if hiring.keeps_workers and hiring.own == Settings.of_loader(loader):
            must_catch_up = hiring.repeats_the_jobs_workers and hiring.verdict.is_random
            self._resting = RestingWorkers(loader.multiprocessing_context, must_catch_up)
            patches.set(loader, "_DataLoader__multiprocessing_context", self._resting)

    def _hold_task_back(self) -> None:
        self._tasks_held_back += 1

    def finish(self, on_obstacle: OnObstacle) -> None:
        hiring, iterator = self._hiring, self._iterator
        try:
            if self._resting and self._resting.has_workers:
                give_feed(iterator).resting = self._resting
            if hiring.own != Settings.of_iterator(iterator, self._loader):
                raise Obstacle("the job has given its loader other settings itself")
            check_iterator(iterator, hiring.own, hiring.settings)
            hiring.begin_epoch(iterator, self._loader, on_obstacle)
        except Exception as error:
            if feed := feed_of(iterator):
                feed.stop()
            on_obstacle(iterator, as_obstacle(error))
        for _ in range(self._tasks_held_back):
            iterator._try_put_index()
