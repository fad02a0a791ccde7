"""One loader's change: from the request, by way of a verdict, to each later epoch."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from dltui.frameworks.obstacles import Obstacle, as_obstacle
from dltui.frameworks.torch.live.epoch_start import EpochStart
from dltui.frameworks.torch.live.examiner import Examiner
from dltui.frameworks.torch.live.feed import feed_of, remove_unused_feed
from dltui.frameworks.torch.live.hiring import Hiring
from dltui.frameworks.torch.live.loading import Recipe
from dltui.frameworks.torch.live.settings import Settings, check_iterator, check_settings, is_stream
from dltui.frameworks.torch.live.verdict import Verdict
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.promises import Promise, at_least, weakest
from dltui.protocol.records import Answer, When, answer_to


class Request(NamedTuple):
    settings: dict[str, int]
    allowed: list[Promise]
    number: int | None
    """The engine's, or None for a change that is carried over from an earlier loader. Nobody waits for that one."""

    @property
    def is_question(self) -> bool:
        return not self.allowed


class Host(Protocol):
    """The watched loader, which tells the session of what happens."""

    owner: Callable[[], Any]

    def answer(self, answer: Answer) -> None: ...
    def tell_of_settings(self, iterator: Any) -> None: ...
    def tell_of_going_back(self, reason: str) -> None: ...
    def is_like(self, other: Any) -> bool: ...
    def outstanding_indices(self) -> list[Any]: ...
    def measure_new_workers(self) -> Callable[[], None] | None: ...


class LiveChange:
    """Requests come from the probe's thread. All else happens in the job's, at its calls."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.requests: deque[Request] = deque(maxlen=1)
        self.settings: Settings | None = None
        """Those in force, if they are not the job's own."""
        self.promise: Promise | None = None
        self._examiner = Examiner(lambda: self.host.outstanding_indices(), is_wanted=lambda: bool(self.requests))
        self._hiring: Hiring | None = None
        self._granted = Request({}, [], None)

    def _answer(
        self,
        request: Request,
        when: When,
        promise: Promise | None = None,
        reason: str = "",
        remedy: str = "",
        hiring: Hiring | None = None,
    ) -> None:
        answer = answer_to(request.number or 0, when, promise, reason, remedy)
        if hiring:
            answer["remedy"] = hiring.remedy
            answer["batch_bytes"] = hiring.verdict.batch_bytes
            answer["batch_descriptors"] = hiring.verdict.batch_descriptors
        self.host.answer(answer)

    def _refuse(self, request: Request, obstacle: Obstacle) -> None:
        self._answer(request, "refused", reason=obstacle.reason, remedy=obstacle.remedy)
        if request.number is None:
            self.host.tell_of_going_back(obstacle.reason)

    def request(self, request: Request) -> None:
        loader = self.host.owner()
        if loader is not None:
            own = Settings.of_loader(loader)
            wanted = (self.settings or own).changed_by(request.settings)
            try:
                if wanted != own:
                    check_settings(loader, own, wanted)
            except Obstacle as obstacle:
                self._refuse(request, obstacle)
                return
            if is_stream(loader):
                self._change_stream(request, own, wanted)
                return
        self._examiner.count_attempts_afresh()
        self.requests.append(request)

    def _change_stream(self, request: Request, own: Settings, wanted: Settings) -> None:
        """Its own workers read it in the same turns, however far ahead they do."""
        if request.is_question:
            self._answer(request, "not yet", "identical")
            return
        self.settings = None if wanted == own else wanted
        self.promise = "identical"
        self._answer(request, "next epoch", "identical", reason="a stream cannot be changed in mid-epoch")

    def as_request(self) -> Request:
        """What makes the same change to a loader that takes this one's place."""
        assert self.settings and self.promise
        return Request(self.settings._asdict(), at_least(self.promise), None)

    def withdraw(self, iterator: Any) -> None:
        """The session that asked has ended."""
        self.requests.clear()
        self._examiner.forget()
        if iterator is not None:
            remove_unused_feed(iterator)

    @transparent
    def call(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        """One of the job's calls, while a request waits."""
        request = next(iter(tuple(self.requests)), None)
        if request is None:  # Another thread has withdrawn it.
            return original(iterator)
        self._step(request, iterator, lambda: self._before_call(request, iterator))
        batch = original(iterator)
        self._step(request, iterator, lambda: self._examiner.after_call(iterator, batch))
        return batch

    def _step(self, request: Request, iterator: Any, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            obstacle = as_obstacle(error)
            self._examiner.forget()
            self._finish(request, iterator)
            self._refuse(request, obstacle)

    def _finish(self, request: Request, iterator: Any) -> None:
        with ignoring(ValueError):  # A newer request has taken its place.
            self.requests.remove(request)
        remove_unused_feed(iterator)

    def _before_call(self, request: Request, iterator: Any) -> None:
        loader = self.host.owner()
        own = Settings.of_iterator(iterator, loader)
        wanted = (self.settings or own).changed_by(request.settings)
        if wanted == own:
            self._undo(request, iterator)
        else:
            check_settings(loader, own, wanted)
            check_iterator(iterator, own, wanted)
            verdict = self._verdict(iterator, loader)
            if verdict is None:
                return
            self._decide(request, iterator, Hiring(own, wanted, verdict, lambda: self.host.measure_new_workers()))
        self._finish(request, iterator)

    def _verdict(self, iterator: Any, loader: Any) -> Verdict | None:
        if self._hiring and not self._hiring.own.workers:
            return self._hiring.verdict  # The workers have been holding each batch to it.
        return self._examiner.verdict(iterator, Recipe.of(iterator, loader))

    def _decide(self, request: Request, iterator: Any, hiring: Hiring) -> None:
        loader, verdict = self.host.owner(), hiring.verdict
        if hiring.keeps_workers:
            hiring.check_keeping(Recipe.of(iterator, loader))
        promise, reason = verdict.promise(hiring.own, hiring.settings)
        if promise not in request.allowed:
            if request.number is None:
                raise Obstacle(f"the job's new loader could only be promised {promise}, as {reason}")
            self._answer(request, "not yet", promise, reason=reason, hiring=hiring)
        elif self.settings is None and hiring.settings == hiring.own._replace(persistent=True):
            self._grant(request, hiring, promise)
            self._answer(request, "next epoch", promise, reason="its workers start then", hiring=hiring)
        else:
            hiring.join_epoch(iterator, loader, self._went_back)
            self._grant(request, hiring, promise)
            self._answer(request, "now", promise, reason=reason, hiring=hiring)
            self.host.tell_of_settings(iterator)

    def _grant(self, request: Request, hiring: Hiring, promise: Promise) -> None:
        self._granted = request
        self._hiring = hiring
        self.settings = hiring.settings
        self.promise = weakest([promise, self.promise or promise])
        self._examiner.forget()

    def _undo(self, request: Request, iterator: Any) -> None:
        if request.is_question:
            self._answer(request, "not yet", "identical")
            return
        self.settings = self._hiring = None
        feed = feed_of(iterator)
        if feed and feed.resting:
            self._answer(request, "next epoch", "identical", reason="its own workers start then")
            return
        if feed:
            feed.stop()
        self._answer(request, "now", "identical")
        self.host.tell_of_settings(iterator)

    def _went_back(self, iterator: Any, obstacle: Obstacle) -> None:
        self.settings = self._hiring = None
        self._examiner.forget()
        self._answer(self._granted, "refused", reason=obstacle.reason, remedy=obstacle.remedy)
        self.host.tell_of_going_back(obstacle.reason)
        self.host.tell_of_settings(iterator)

    @contextmanager
    def starting(self, iterator: Any, loader: Any) -> Iterator[None]:
        """The job makes a new iterator within this, while a change is in force. The loader is left as it was."""
        patches, start = Patches(), None
        if self._hiring:
            start = EpochStart(self._hiring, iterator, loader, patches)
        elif self.settings and is_stream(loader):
            patches.set(loader, "prefetch_factor", self.settings.prefetch)
        try:
            yield
        finally:
            patches.undo()
        if start:
            start.finish(self._went_back)
