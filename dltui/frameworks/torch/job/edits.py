"""Noticing that a job edits its dataset, and that workers go on with the copies that they took before."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from time import perf_counter_ns, thread_time_ns
from typing import Any

from dltui.frameworks.torch.job.edit_lines import line_that_edits
from dltui.frameworks.torch.live.settings import Settings
from dltui.frameworks.torch.timing.outline import Outline, outline_of
from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.source import SourceLine

_FREE_NS, _BUDGET = 50_000_000, 0.001
_LEAST_PAUSE_NS, _BUDGET_IN_AN_EPOCH = 500_000_000, 0.0005
# An edit in mid-epoch may be meant for the next epoch's workers. Once those are known to come, it may wait longer.
_PATIENCE_NS, _PATIENCE_WITH_RESTARTS_NS = 2 * 10**9, 30 * 10**9
_LEAST_CALLS, _MOST_NAMES = 8, 16


class EditWatch:
    """All of it runs in the job's thread."""

    def __init__(self, meter: LoaderMeter) -> None:
        self.made_at: SourceLine | None = None
        self._meter, self._reporter = meter, meter.reporter
        self._iterator: Callable[[], Any] = lambda: None
        self._settings: Settings | None = None
        self._first: Outline | None = None
        self._given: Outline | None = None
        """What the present workers have."""
        self._edited: list[str] | None = None
        self._noticed: dict[str, tuple[int, int]] = {}
        """When each edit that they lack was first seen: the time, and the calls of the epoch."""
        self._lines: dict[str, str] = {}
        self._stale: list[str] = []
        self._do_restart = False
        self._began = perf_counter_ns()
        self._spent_ns = self._due = 0

    def _outline(self, loader: Any) -> Outline | None:
        began, cpu_before = perf_counter_ns(), thread_time_ns()
        if self._spent_ns > _FREE_NS + _BUDGET * (began - self._began):
            return None
        try:
            return outline_of(attributes(loader).get("dataset"), attributes(loader).get("collate_fn"))
        finally:
            cost = thread_time_ns() - cpu_before
            self._spent_ns += cost
            pause = cost / _BUDGET_IN_AN_EPOCH if self._spent_ns > _FREE_NS / 2 else 0
            self._due = began + max(_LEAST_PAUSE_NS, round(pause))

    def stop(self) -> None:
        """Until new workers start. Without workers, or with those of a live change, every edit arrives."""
        self._given = None

    def begin_epoch(self, loader: Any, iterator: Any, settings: Settings) -> None:
        """Its workers have been started or resumed, and the meter still holds the last epoch."""
        has_run, now = self._meter.calls_in_epoch > 1, self._outline(loader)
        if now and self._first:
            self._note_edits(now.changes_since(self._first), now.is_whole and has_run)
        self._first = self._first or now
        if iterator is not self._iterator():
            self._note_new_workers(has_run)
            self._iterator, self._settings, self._given = weakref.ref(iterator), settings, now
        elif now and self._given:
            self._tell_of_stale(now.changes_since(self._given))
        self._noticed = {}

    def _note_edits(self, names: list[str], is_telling: bool) -> None:
        edited = list(dict.fromkeys([*(self._edited or ()), *names]))[:_MOST_NAMES]
        if edited != self._edited and (edited or is_telling):
            self._edited = edited
            self._reporter.tell_of(traits={"edited": edited})

    def _note_new_workers(self, has_run: bool) -> None:
        if self._stale and self._settings and not self._settings.persistent and not self._do_restart:
            waited_ns = perf_counter_ns() - min((at for at, _ in self._noticed.values()), default=perf_counter_ns())
            self._stale = self._stale if waited_ns > _PATIENCE_WITH_RESTARTS_NS else []
            self._do_restart = True
            self._send()
        self._do_restart = self._do_restart or has_run

    def look(self, find_loader: Callable[[], Any]) -> None:
        """After a call."""
        if self._given is None or self._settings is None or (time := perf_counter_ns()) < self._due:
            return
        loader, calls = find_loader(), self._meter.calls_in_epoch
        if loader is None or (now := self._outline(loader)) is None:
            return
        self._noticed = {name: self._noticed.get(name, (time, calls)) for name in now.changes_since(self._given)}
        patience_ns = _PATIENCE_NS
        if self._do_restart and not self._settings.persistent:
            patience_ns = _PATIENCE_WITH_RESTARTS_NS
        least_calls = self._settings.window + _LEAST_CALLS
        lasting = (name for name, (at, _) in self._noticed.items() if time - at > patience_ns)
        self._tell_of_stale([name for name in lasting if calls - self._noticed[name][1] > least_calls])

    def _tell_of_stale(self, names: list[str]) -> None:
        new = [name for name in names if name not in self._stale][: _MOST_NAMES - len(self._stale)]
        for name in new:
            if name not in self._lines:
                line = line_that_edits(name, self.made_at)
                self._lines[name] = line.name if line else ""
                self._reporter.tell_of(*filter(None, [line]))
        if new:
            self._stale += new
            self._send()

    def _send(self) -> None:
        persist = bool(self._settings and self._settings.persistent)
        lines = {name: self._lines[name] for name in self._stale}
        self._reporter.tell_of(
            traits={"stale": {"lines": lines, "persist": persist, "have_restarted": self._do_restart and not persist}}
        )
