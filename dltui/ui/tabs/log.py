"""The sixth tab: the workload's output, and dltui's own notes."""

from __future__ import annotations

import textwrap

from rich.cells import chop_cells

from dltui.model import units
from dltui.model.text import printable
from dltui.session.state import LogLine
from dltui.ui.canvas import Tab
from dltui.ui.drawing.lines import Line, Span, box
from dltui.ui.snapshot import Snapshot

_ROLES = {"error": "bad", "note": "warn"}


def _gap_rows(gaps: tuple[str, ...], columns: int, most: int) -> list[Line]:
    """These stay at the top, however the rest scrolls."""
    texts = [text for gap in gaps for text in textwrap.wrap(printable(f"▲ {gap}"), columns, subsequent_indent="  ")]
    if len(texts) > most:
        texts[max(0, most - 1) :] = [f"▲ {units.plural(len(gaps), 'gap')} in all. An export lists them."]
    return [[Span(text, "warn")] for text in texts]


def _entry_rows(entry: LogLine, width: int) -> list[Line]:
    """dltui's notes are wrapped by words. The workload's output is only cut at the edge, which keeps its columns."""
    stamp = f"{units.clock(entry.t):>7} "
    columns = max(8, width - len(stamp))
    texts = [printable(entry.text)]
    if entry.level == "note":
        texts = textwrap.wrap(texts[0], columns)
    first, *rest = [part for text in texts for part in chop_cells(text, columns)] or [""]
    role, indent = _ROLES.get(entry.level, "text"), Span(" " * len(stamp))
    return [[Span(stamp, "muted"), Span(first, role)], *([indent, Span(part, role)] for part in rest)]


class Log(Tab):
    KEY = 6
    TITLE = "Log"
    ABOUT = "The workload's output, and dltui's own notes"

    _last: int | None = None
    """How many of the lines are above the lower edge; None follows the end."""

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        gaps = _gap_rows(snapshot.gaps, width - 4, (height - 2) // 2)
        room = height - 2 - len(gaps)
        entries = snapshot.log[: self._last]
        rows = [row for entry in entries[-room:] for row in _entry_rows(entry, width - 4)]
        note, nothing = "", "The workload has printed nothing."
        if snapshot.attached:
            note, nothing = "the job's own output is not seen", "dltui has nothing to say yet."
        if self._last is not None:
            note = f"↓ {len(snapshot.log) - len(entries)} more"
        return box(self.TITLE, gaps + (rows[-room:] or [[Span(nothing, "muted")]]), width, height, note)

    def action_move(self, rows: int) -> None:
        count = len(self.dashboard.snapshot.log)
        self._last = max(1, (self._last or count) + rows)
        if self._last >= count:
            self._last = None
        self.redraw()
