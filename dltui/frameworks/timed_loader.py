"""A loader whose framework has only named the method that gives its batches."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any, Protocol

from dltui.frameworks.contract import Framework
from dltui.frameworks.obstacles import as_obstacle
from dltui.frameworks.stages import Stages
from dltui.model.errors import one_line
from dltui.probe.job.stand_in import timed_call
from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import this_process
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.patching import hide_hooks, transparent
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.commands import LoaderChange
from dltui.protocol.events import LoaderTraits, Spelling
from dltui.protocol.promises import Promise, at_least, weakest
from dltui.protocol.records import When, answer_to


class Changing(Protocol):
    @property
    def loads_in_background(self) -> bool: ...

    def describe(self, loader: Any, stages: Stages) -> None: ...
    def count(self, batch: Any) -> int: ...
    def settings(self, loader: Any) -> dict[str, int]: ...
    def judge(self, loader: Any, settings: dict[str, int]) -> Promise: ...
    def apply(self, loader: Any, settings: dict[str, int]) -> None: ...


def traits_of(framework: Framework) -> LoaderTraits:
    return {
        "arguments": dict(framework.arguments),
        "loader": framework.loader,
        "can_be_held": bool(framework.iterated_at),
        "without_threads": framework.without_threads,
        "in_larger_pieces": framework.in_larger_pieces,
    }


class TimedLoader(WatchedLoader):
    _hooks: Changing

    def __init__(self, reporter: Reporter, identity: Identity) -> None:
        super().__init__(reporter, identity)
        self._requests: deque[LoaderChange] = deque(maxlen=1)
        self.owner_id = 0
        self.plain.takes_any_batch = True
        self.stages = Stages(reporter)
        self._own: dict[str, int] = {}
        self._changes: dict[str, int] = {}
        self._promise: Promise | None = None

    def is_free(self) -> bool:
        """One line may take turns with several loaders, so the end of an epoch does not free it."""
        return self.owner() is None

    def may_be_replaced(self) -> bool:
        """Whether a new iterator from the same line follows this one, which the job may not have let go of yet."""
        return self.is_free() or (self.meter.has_delivered and self.meter.in_call_since is None)

    def take_up(self, loader: Any, framework: Framework, hooks: Changing) -> None:
        """One that the job makes anew in the same place gets the change of the one before, under the same promise."""
        self.belongs_to(loader)
        self.owner_id = id(loader)
        self._hooks, self._own = hooks, hooks.settings(loader)
        place = f"Where the {framework.loader} is made"
        spellings = {
            name: Spelling(before=f"{framework.arguments[name]}=", takes_value=True, place=place) for name in self._own
        }
        self.reporter.tell_of(traits={"changeable": list(self._own), "spellings": spellings, **traits_of(framework)})
        self.meter.count = hooks.count
        self.meter.expect_epoch()
        if self._changes and self._promise:
            self._carry_change_over(loader, self._promise)
        self._describe(loader)
        self.note_where_iterated()
        if hooks.loads_in_background:
            self.reporter.tell_of(traits={"loads_in_background": True})
            self.describe_stages()

    def describe_stages(self) -> None:
        """Asks the framework for them anew."""
        self.stages.close()
        stages = self.stages = Stages(self.reporter, self.stages.looks)
        try:
            self._hooks.describe(self.owner(), stages)
        except Exception as error:
            raise_if_the_jobs(error)
            stages.unexposed = f"Not all of its stages are seen: it is not built as dltui expects ({one_line(error)})."
        stages.watch().tell()

    def _carry_change_over(self, loader: Any, promised: Promise) -> None:
        try:
            promise = self._hooks.judge(loader, self._changes)
            if promise in at_least(promised):
                self._hooks.apply(loader, self._changes)
                return
            reason = f"the job's new loader could only be promised {promise}"
        except Exception as error:
            reason = as_obstacle(error).reason
        self._changes = {}
        self.reporter.notice(f"{self.identity.name} runs with its own settings again: {reason}.")

    def _describe(self, loader: Any) -> None:
        self.announce(self._hooks.settings(loader), Warmup.usual(), self._own, self._promise)

    def ask_for(self, change: LoaderChange) -> None:
        self._requests.append(change)

    def is_plain_for(self, loader: Any) -> bool:
        """Whether this is its entry, and its next call need only be timed and counted."""
        meter = self.meter
        if meter.calls_in_epoch >= meter.plain_until or self._requests or this_process.is_worker:
            return False
        return self.owner() is loader and not self.reporter.connection.lost

    @transparent
    def next_batch(self, advance: partial[Any]) -> Any:
        """A call that is not plain."""
        if self._requests:
            self.reporter.connection.guarded(lambda: self._decide(self._requests.pop()))
        try:
            if self._hooks.loads_in_background:
                return self.call(advance)
            return timed_call(self, advance)
        except BaseException as error:
            hide_hooks(error)
            raise

    def _decide(self, change: LoaderChange) -> None:
        loader, settings = self.owner(), change["settings"]
        if unknown := settings.keys() - self._own.keys():
            self._answer(change, "refused", reason=f"it has no {' or '.join(sorted(unknown))} that can change")
            return
        if settings.get("workers") == 0 and self._own["workers"]:
            self._answer(change, "refused", reason="with no workers, the loading would move into the training")
            return
        try:
            promise = self._hooks.judge(loader, settings)
            if promise not in change["allowed"]:
                self._answer(change, "not yet", promise)
                return
            self._hooks.apply(loader, settings)
        except Exception as error:
            obstacle = as_obstacle(error)
            self._answer(change, "refused", reason=obstacle.reason, remedy=obstacle.remedy)
            return
        self._changes |= settings
        self._promise = weakest([promise, self._promise or promise])
        self._answer(change, "now", promise)
        self._describe(loader)

    def _answer(
        self, change: LoaderChange, when: When, promise: Promise | None = None, reason: str = "", remedy: str = ""
    ) -> None:
        self.reporter.emit(answer_to(change["request"], when, promise, reason, remedy))
