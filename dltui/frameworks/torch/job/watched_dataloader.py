"""A DataLoader in a user's job. It tells the session of the loader's settings, and of how a change fares."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from dltui.frameworks.torch.job.edits import EditWatch
from dltui.frameworks.torch.live.change import LiveChange, Request
from dltui.frameworks.torch.live.feed import Feed, feed_of
from dltui.frameworks.torch.live.settings import Settings, changeable
from dltui.frameworks.torch.spelling.program import Stack
from dltui.frameworks.torch.spelling.tracing import spellings_of
from dltui.frameworks.torch.timing import hooks
from dltui.frameworks.torch.timing.dataset_inspection import innermost
from dltui.frameworks.torch.timing.hooks import LoaderTap
from dltui.frameworks.torch.timing.prefetch import Buffer
from dltui.model.loader_names import VALIDATION
from dltui.probe.job.naming import role_in
from dltui.probe.job.watched_loader import TIMING_BUDGET, Identity, WatchedLoader
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety.inspecting import attributes, is_exactly
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.commands import LoaderChange
from dltui.protocol.records import Answer

_WAIT_BEFORE_SPELLING_NS = 500_000_000


def _batch_size_of(loader: Any) -> Any:
    settings = attributes(loader)
    return settings.get("batch_size") or attributes(settings.get("batch_sampler")).get("batch_size")


def _buffer_of(find_feed: Callable[[], Feed | None]) -> Buffer | None:
    feed = find_feed()
    return feed.buffer() if feed else None


class WatchedDataLoader(WatchedLoader):
    def __init__(self, reporter: Reporter, identity: Identity) -> None:
        self.tap = LoaderTap(reporter, TIMING_BUDGET)
        super().__init__(reporter, identity, self.tap)
        self.iterator: Callable[[], Any] = lambda: None
        self.change = LiveChange(self)
        self._traits: tuple[Any, ...] | None = None
        self._unspelled: Stack | None = None
        self._edits = EditWatch(self.meter)
        self.meter.after_call = partial(self._edits.look, lambda: self.owner())
        reporter.gauges.append(self)

    @property
    def has_been_used(self) -> bool:
        return self.meter.epochs_begun > 0

    def is_like(self, other: WatchedDataLoader) -> bool:
        return self._traits == other._traits

    def take_up(self, change: LiveChange) -> None:
        self.change, change.host = change, self

    def tap_running(self, iterator: Any, loader: Any) -> None:
        hooks.tap_running(iterator, loader, self.tap)
        if workers := vars(iterator).get("_workers"):
            self.reporter.emit({"type": "unprobed", "workers": [each.pid for each in workers]})

    def tell_of(self, loader: Any, made_at: SourceLine | None, stack: Stack) -> None:
        if self._traits is None:
            self._unspelled, self._edits.made_at = stack, made_at
            settings = attributes(loader)
            kinds = map(type, (innermost(settings.get("dataset")), settings.get("sampler"), settings.get("collate_fn")))
            is_for_validation = self.identity.name.startswith(VALIDATION)
            self._traits = (*map(id, kinds), _batch_size_of(loader), Settings.of_loader(loader), is_for_validation)
            self.reporter.tell_of(sites={"made": made_at}, traits={"changeable": changeable(loader)})

    def ask_for(self, change: LoaderChange) -> None:
        self.reporter.connection.guarded(self._tell_of_spellings)
        self.change.request(Request(change["settings"], change["allowed"], change["request"]))

    def sample(self) -> None:
        if self._unspelled and self.reporter.measuring:
            with self.reporter.lock:
                waited_ns = self.reporter.calls.waited_so_far()
            if waited_ns > _WAIT_BEFORE_SPELLING_NS:
                self._tell_of_spellings()

    def report(self, reporter: Reporter) -> None:
        pass

    def _tell_of_spellings(self) -> None:
        """Once, in the probe's thread. It reads much code, so it waits until a setting may matter."""
        loader, stack = self.owner(), self._unspelled
        if loader is not None and stack:
            self._unspelled, role = None, role_in([self.identity.name.partition(" ")[0]])
            self.reporter.tell_of(traits={"spellings": spellings_of(loader, stack, role)})

    def describe(self, loader: Any, iterator: Any, warmup: Warmup | None = None) -> None:
        in_use = Settings.of_iterator(iterator, loader)
        if feed := attributes(iterator) and feed_of(iterator):
            in_use = feed.settings or in_use
            self.tap.prefetched.read_instead = partial(_buffer_of, weakref.ref(feed))
        knobs = {
            "workers": in_use.workers,
            "prefetch": in_use.prefetch if in_use.workers else None,
            "batch_size": _batch_size_of(loader),
            "persistent": in_use.persistent,
            "pin_memory": attributes(loader).get("pin_memory"),
            "in_order": attributes(loader).get("in_order", True),
        }
        known: dict[str, Any] = {name: value for name, value in knobs.items() if is_exactly(value, int, bool)}
        self.announce(
            known, warmup or Warmup.usual(in_use.window), Settings.of_loader(loader)._asdict(), self.change.promise
        )
        if feed or self.change.settings or not in_use.workers:
            self._edits.stop()
        else:
            self.reporter.connection.guarded(lambda: self._edits.begin_epoch(loader, iterator, in_use))

    def answer(self, answer: Answer) -> None:
        self.reporter.emit(answer)

    def tell_of_settings(self, iterator: Any) -> None:
        """They have changed in mid-epoch. What was asked for earlier, and the new workers' first round, is left out."""
        if iterator is not None:
            own = Settings.of_iterator(iterator, self.owner())
            warmup = Warmup(own.window + (self.change.settings or own).window + 1)
            self.reporter.connection.guarded(lambda: self.describe(self.owner(), iterator, warmup))

    def tell_of_going_back(self, reason: str) -> None:
        self.reporter.notice(
            f"{self.identity.name} runs with its own settings again, and has lost no sample: {reason}."
        )

    def outstanding_indices(self) -> list[Any]:
        return self.tap.outstanding_indices()

    def measure_new_workers(self) -> Callable[[], None] | None:
        if self.reporter.connection.lost:
            return None
        self.tap.generation += 1
        return replace(self.tap.setup_for_new_workers(None), is_added=True)
