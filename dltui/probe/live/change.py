"""One loader's change: from the request, by way of a verdict, to each later epoch."""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, Protocol

from dltui.probe.live.attempt import Attempt
from dltui.probe.live.feeds import WorkersFeed, as_obstacle, feed_of, give_feed
from dltui.probe.live.hiring import Hiring
from dltui.probe.live.loading import Recipe
from dltui.probe.live.obstacles import Obstacle
from dltui.probe.live.resting import RestingWorkers
from dltui.probe.live.settings import Settings, check_iterator, check_settings, is_stream
from dltui.probe.live.verdict import Verdict
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.installing import TORCH_MODULE
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.commands import LoaderChange
from dltui.protocol.promises import MEANINGS, Promise, weakest
from dltui.protocol.records import Answer, When

_VERDICT_LASTS_S = 120
_MOST_ATTEMPTS = 4


class Host(Protocol):
    """The watched loader, which tells the session of what happens."""

    owner: Callable[[], Any]

    def answer(self, answer: Answer) -> None: ...
    def tell_of_settings(self, iterator: Any) -> None: ...
    def tell_of_going_back(self, reason: str) -> None: ...
    def is_like(self, other: Any) -> bool: ...
    def outstanding_indices(self) -> list[Any]: ...
    def measure_new_workers(self) -> Callable[[], None] | None: ...


def _remove_unused_feed(iterator: Any) -> None:
    if (feed := feed_of(iterator)) and not feed.has_served:
        feed.remove()


class LiveChange:
    """Requests come from the probe's thread. All else happens in the job's, at its calls."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.requests: deque[LoaderChange] = deque(maxlen=1)
        self.settings: Settings | None = None
        """Those in force, if they are not the job's own."""
        self.promise: Promise | None = None
        self._last_request = 0
        self._hiring: Hiring | None = None
        self._attempt: Attempt | None = None
        self._attempts = 0

    def _answer(self, request: int, when: When, promise: Promise | None, reason: str = "", remedy: str = "") -> None:
        verdict = self._hiring and self._hiring.verdict
        with ignoring(Obstacle):
            verdict = (self._attempt and self._attempt.verdict()) or verdict
        self.host.answer(
            {
                "type": "answer",
                "request": request,
                "when": when,
                "promise": promise,
                "reason": reason,
                "remedy": remedy,
                "batch_bytes": verdict.batch_bytes if verdict else 0,
                "batch_descriptors": verdict.batch_descriptors if verdict else 0,
            }
        )

    def _refuse(self, request: int, obstacle: Obstacle) -> None:
        self._answer(request, "refused", None, obstacle.reason, obstacle.remedy)

    def request(self, request: LoaderChange) -> None:
        loader = self.host.owner()
        if loader is not None:
            own = Settings.of_loader(loader)
            wanted = (self.settings or own).changed_by(request["settings"])
            try:
                if wanted != own:
                    check_settings(loader, own, wanted)
            except Obstacle as obstacle:
                self._refuse(request["request"], obstacle)
                return
            if is_stream(loader):
                self._change_stream(request, own, wanted)
                return
        self._attempts = 0
        self.requests.append(request)

    def _change_stream(self, request: LoaderChange, own: Settings, wanted: Settings) -> None:
        """Its own workers read it in the same turns, however far ahead they do."""
        if "identical" not in request["allowed"]:
            self._answer(request["request"], "not yet", "identical")
            return
        self.settings, self.promise = None if wanted == own else wanted, "identical"
        self._answer(request["request"], "next epoch", "identical", "a stream cannot be changed in mid-epoch")

    def as_request(self) -> LoaderChange:
        """What makes the same change to a loader that takes this one's place."""
        assert self.settings and self.promise
        allowed = [each for each in MEANINGS if weakest([each, self.promise]) == self.promise]
        return {"reporter": "", "request": 0, "settings": self.settings._asdict(), "allowed": allowed}

    def withdraw(self, iterator: Any) -> None:
        """The session that asked has ended."""
        self.requests.clear()
        self._attempt = None
        if iterator is not None:
            _remove_unused_feed(iterator)

    @transparent
    def call(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        """One of the job's calls, while a request waits."""
        request = next(iter(tuple(self.requests)), None)
        if request is None:  # Another thread has withdrawn it.
            return original(iterator)
        self._step(request, iterator, lambda: self._before_call(request, iterator))
        batch = original(iterator)
        self._step(request, iterator, lambda: self._after_call(iterator, batch))
        return batch

    def _step(self, request: LoaderChange, iterator: Any, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            obstacle = as_obstacle(error)
            self._attempt = None
            self._finish(request, iterator)
            self._refuse(request["request"], obstacle)
            if not request["request"]:  # It was carried over from an earlier loader, so nobody waits for the answer.
                self.host.tell_of_going_back(obstacle.reason)

    def _finish(self, request: LoaderChange, iterator: Any) -> None:
        with ignoring(ValueError):  # A newer request has taken its place.
            self.requests.remove(request)
        _remove_unused_feed(iterator)

    def _before_call(self, request: LoaderChange, iterator: Any) -> None:
        loader = self.host.owner()
        own = Settings.of_iterator(iterator, loader)
        wanted = (self.settings or own).changed_by(request["settings"])
        if wanted == own:
            self._undo(request, iterator)
        else:
            check_settings(loader, own, wanted)
            check_iterator(iterator)
            verdict = self._verdict(iterator, Recipe.of(iterator, loader))
            if verdict is None:
                return
            self._decide(request, iterator, verdict, own, wanted)
        self._finish(request, iterator)

    def _after_call(self, iterator: Any, batch: Any) -> None:
        attempt, feed = self._attempt, feed_of(iterator)
        if attempt and attempt.is_observing and attempt.iterator() is iterator and feed:
            for indices in feed.indices_of(batch):
                attempt.after_call(iterator, indices, batch)

    def _verdict(self, iterator: Any, recipe: Recipe) -> Verdict | None:
        """None while there is more to watch, or to wait for."""
        if self._hiring and not self._hiring.own.workers:
            return self._hiring.verdict  # The workers have been holding each batch to it.
        attempt = self._attempt
        if attempt and not attempt.is_observing:
            verdict = attempt.verdict()
            if verdict is None or self._still_holds(attempt, verdict, iterator, recipe):
                return verdict
            attempt = None
        if attempt is None or attempt.iterator() is not iterator:
            attempt = self._begin_attempt(iterator, recipe)
        give_feed(iterator).before_call()
        attempt.before_call()
        return None

    def _still_holds(self, attempt: Attempt, verdict: Verdict, iterator: Any, recipe: Recipe) -> bool:
        """The job's own workers would not see what has been edited since they were compared with new ones."""
        if monotonic() - attempt.began > _VERDICT_LASTS_S + 10 * verdict.load_s:
            return False
        has_been_edited = attempt.has_been_edited(verdict)
        if not iterator._num_workers:
            return type(recipe.dataset) is type(attempt.recipe.dataset)
        return attempt.recipe.is_same(recipe) and not has_been_edited

    def _begin_attempt(self, iterator: Any, recipe: Recipe) -> Attempt:
        self._attempts += 1
        if self._attempts > _MOST_ATTEMPTS:
            raise Obstacle("it could not be tried, as its epoch ended or its dataset changed each time")
        is_new, feed = feed_of(iterator) is None, give_feed(iterator)
        if is_new and isinstance(feed, WorkersFeed):
            feed.learn(self.host.outstanding_indices())
        self._attempt = Attempt(iterator, recipe)
        weakref.finalize(iterator, self._drop_idle_attempt)
        return self._attempt

    def _drop_idle_attempt(self) -> None:
        """It holds the dataset's parts, which the job may want to free."""
        if not self.requests:
            self._attempt = None

    def _decide(self, request: LoaderChange, iterator: Any, verdict: Verdict, own: Settings, wanted: Settings) -> None:
        hiring = Hiring(own, wanted, verdict, lambda: self.host.measure_new_workers())
        if hiring.keeps_workers:
            hiring.check_keeping(Recipe.of(iterator, self.host.owner()))
        promise, reason = verdict.promise(own, wanted)
        if promise not in request["allowed"]:
            if not request["request"]:
                raise Obstacle(f"the job's new loader could only be promised {promise}, as {reason}")
            self._answer(request["request"], "not yet", promise, reason, verdict.remedy)
            return
        waits = self.settings is None and wanted == own._replace(persistent=True)
        if not waits:
            hiring.join_epoch(iterator, Recipe.of(iterator, self.host.owner()))
            hiring.keep_for(self.host.owner())
            give_feed(iterator).on_obstacle = self._went_back
        self._hiring, self.settings, self._last_request = hiring, wanted, request["request"]
        self._attempt = None
        self.promise = weakest([promise, self.promise or promise])
        if waits:
            self._answer(request["request"], "next epoch", promise, "its workers start then", verdict.remedy)
        else:
            self._answer(request["request"], "now", promise, reason, verdict.remedy)
            self.host.tell_of_settings(iterator)

    def _undo(self, request: LoaderChange, iterator: Any) -> None:
        if not request["allowed"]:
            self._answer(request["request"], "not yet", "identical")
            return
        self.settings = self._hiring = None
        if feed := feed_of(iterator):
            feed.stop()
        self._answer(request["request"], "now", "identical")
        self.host.tell_of_settings(iterator)

    def _went_back(self, iterator: Any, obstacle: Obstacle) -> None:
        self.settings = self._hiring = self._attempt = None
        self._refuse(self._last_request, obstacle)
        self.host.tell_of_going_back(obstacle.reason)
        self.host.tell_of_settings(iterator)

    @contextmanager
    def starting(self, iterator: Any, loader: Any) -> Iterator[None]:
        """The job makes a new iterator within this, while a change is in force. The loader is left as it was."""
        hiring, patches, resting = self._hiring, Patches(), None
        held_back: list[None] = []
        if self.settings and is_stream(loader):
            patches.set(loader, "prefetch_factor", self.settings.prefetch)
        elif hiring and type(iterator) is sys.modules[TORCH_MODULE]._MultiProcessingDataLoaderIter:
            # Its first tasks wait for the feed, which needs its queues.
            patches.set(iterator, "_try_put_index", lambda: held_back.append(None))
            if hiring.keeps_workers and hiring.own == Settings.of_loader(loader):
                must_catch_up = hiring.repeats_the_jobs_workers and hiring.verdict.is_random
                resting = RestingWorkers(loader.multiprocessing_context, must_catch_up)
                patches.set(loader, "_DataLoader__multiprocessing_context", resting)
        try:
            yield
        finally:
            patches.undo()
        if hiring:
            self._begin_epoch(hiring, iterator, loader, resting)
        for _ in held_back:
            iterator._try_put_index()

    def _begin_epoch(self, hiring: Hiring, iterator: Any, loader: Any, resting: RestingWorkers | None) -> None:
        try:
            if resting and resting.has_workers:
                feed = give_feed(iterator)
                assert isinstance(feed, WorkersFeed)
                feed.resting = resting
            if hiring.own != Settings.of_iterator(iterator, loader):
                raise Obstacle("the job has given its loader other settings itself")
            check_iterator(iterator)
            hiring.begin_epoch(iterator, Recipe.of(iterator, loader))
            hiring.keep_for(loader)
            give_feed(iterator).on_obstacle = self._went_back
        except Exception as error:
            if feed_of(iterator):
                give_feed(iterator).stop()
            self._went_back(iterator, as_obstacle(error))
