"""What the loading itself changes in a worker's dataset. In the trainer, a look at one sample changes the same."""

from __future__ import annotations

import weakref
from time import perf_counter_ns, thread_time_ns
from typing import Any

from dltui.frameworks.torch.timing.outline import Outline, outline_of
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import hide_hooks, transparent
from dltui.probe.transport.reporter import Reporter

_GROWTH = 4
_LAST_FETCH = 1024
_MOST_NAMES = 64
_FREE_NS, _BUDGET = 30_000_000, 0.001


class OwnChanges:
    """It looks before the first fetch, and then ever more rarely."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._first: Outline | None = None
        self._names: list[str] | None = None
        self._fetches = self._due = self._spent_ns = 0
        self._began = perf_counter_ns()

    def follow(self, fetcher: Any) -> None:
        inner, owner = attributes(fetcher).get("fetch"), weakref.ref(fetcher)
        if inner is None or self._due > _LAST_FETCH:
            return

        @transparent
        def fetch(*args: Any, **kwargs: Any) -> Any:
            if self._fetches == self._due <= _LAST_FETCH:
                self._reporter.connection.guarded(lambda: self._look(attributes(owner())))
            self._fetches += 1
            try:
                return inner(*args, **kwargs)
            except BaseException as error:
                hide_hooks(error)
                raise

        fetcher.fetch = fetch

    def _look(self, fetcher: dict[str, Any]) -> None:
        began, self._due = perf_counter_ns(), max(1, _GROWTH * self._due)
        if self._names is not None and self._spent_ns > _FREE_NS + _BUDGET * (began - self._began):
            return
        cpu_before = thread_time_ns()
        now = outline_of(fetcher.get("dataset"), fetcher.get("collate_fn"))
        self._spent_ns += thread_time_ns() - cpu_before
        if self._first is None:
            self._first = now
            return
        names = list(dict.fromkeys([*(self._names or ()), *now.changes_since(self._first)]))[:_MOST_NAMES]
        if names != self._names:
            self._names = names
            self._reporter.tell_of(traits={"changed_by_loading": names})
