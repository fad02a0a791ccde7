"""Asking the engine for batches, one at a time, and only when the tab calls for one."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from dltui.model import units
from dltui.model.errors import UsageError
from dltui.model.text import sentence
from dltui.protocol.commands import Look
from dltui.protocol.previews import Preview, Wish
from dltui.ui.shell import Shell
from dltui.ui.snapshot import Snapshot, TrialRow

_SHOWN_S = 2.0  # Long enough to take a batch in, and seldom enough for a slow connection.
_SILENT_S = 6


def why_no_batch(snapshot: Snapshot) -> str | None:
    """What keeps this session from giving one now, and what to do about it."""
    focus = snapshot.focus
    if not snapshot.running or snapshot.command_ended:
        return "Samples are never stored. Open this tab while a job or a profile runs."
    if snapshot.replay_end is not None:
        return "Samples are never stored. Press esc to go back to now."
    if snapshot.attached and not (focus and focus.row.is_probed):
        if snapshot.level == "inside":
            return "dltui is inside the job, and waits for a loader's first batch."
        return "Batches cannot be seen from outside the job. Press i to go inside."
    if focus is None:
        return "No loader has been seen yet. Its first batch will show here."
    if focus.row.status not in ("starting", "warming", "measuring"):
        if snapshot.mode == "run":
            return "This loader has ended. [ and ] choose another."
        return "No trial runs now. Tab 4 says how the last one ended."
    return None


class BatchFeed:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.preview: Preview | None = None
        self.loader: TrialRow | None = None
        """The one that the preview is of."""
        self._on_change = on_change
        self._problem = ""
        self._is_asking = False
        self._came_at = 0.0
        self._waiting_since: float | None = None

    @property
    def age_s(self) -> float:
        """A machine's processes share this clock."""
        return (time.perf_counter_ns() - self.preview["taken"]) / 1e9 if self.preview else 0

    def trouble(self, snapshot: Snapshot) -> str:
        """Why no newer batch comes. It is empty while they do."""
        if reason := why_no_batch(snapshot) or self._problem:
            return reason
        waited_s = time.monotonic() - (self._waiting_since or time.monotonic())
        if waited_s < _SILENT_S:
            return ""
        advice = "[ and ] choose another." if len(snapshot.loaders) > 1 else "The next one will show here."
        return f"No batch has come from this loader for {units.clock(waited_s)}. {advice}"

    def rest(self) -> None:
        """The tab is closed, or holds its batch. A batch that is on its way is dropped."""
        self._waiting_since = None

    def renew(self, shell: Shell, wish: Wish, lacks_rows: bool) -> None:
        """Asks for the next batch if it is time for one, or at once if this one lacks the rows that are wished for."""
        snapshot = shell.snapshot
        row = snapshot.focus.row if snapshot.focus else None
        if row and not self._is_of(row):
            self.preview = self._waiting_since = None
            self.loader, self._problem = row, ""
        if row is None or why_no_batch(snapshot):
            self.rest()
            return
        is_wanting = self.preview is None or (lacks_rows and wish != self.preview["wish"])
        is_resting = self.preview is not None and time.perf_counter_ns() < self.preview["next_at"]
        if self._is_asking or is_resting or not (is_wanting or time.monotonic() - self._came_at >= _SHOWN_S):
            return
        self._is_asking = True
        self._waiting_since = self._waiting_since or time.monotonic()
        look = Look(
            type="look", loader_key=row.loader_key, wish=wish, after=self.preview["taken"] if self.preview else 0
        )
        shell.in_background(partial(shell.reader.look, look), partial(self._take, row), self._fail)

    def _is_of(self, row: TrialRow) -> bool:
        return self.loader is not None and (self.loader.loader_key, self.loader.source) == (row.loader_key, row.source)

    def _take(self, row: TrialRow, preview: Preview | None) -> None:
        self._is_asking, self._problem = False, ""
        if preview and self._waiting_since and self._is_of(row):
            self.preview = preview
            self._came_at, self._waiting_since = time.monotonic(), None
            self._on_change()

    def _fail(self, error: UsageError) -> None:
        self._is_asking, self._problem = False, sentence(str(error))
