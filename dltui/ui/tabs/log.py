"""The sixth tab: the workload's output, and dltui's own notes."""

from __future__ import annotations

import textwrap

from rich.cells import chop_cells

from dltui.model import units
from dltui.model.text import printable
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


class Log(Tab):
    KEY = 6
    TITLE = "Log"
    ABOUT = "The workload's output, and dltui's own notes"

    _last: int | None = None
    """How many of the lines are above the lower edge; None follows the end."""

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        gaps = _gap_rows(snapshot.gaps, width - 4, (height - 2) // 2)
        room, rows = height - 2 - len(gaps), list[Line]()
        entries = snapshot.log[: self._last]
        for entry in reversed(entries[-room:]):
            stamp = f"{units.clock(entry.t):>7} "
            text, columns = printable(entry.text), max(8, width - 4 - len(stamp))
            by_words = textwrap.wrap(text, columns) if entry.level == "note" else [text]
            parts = [part for line in by_words for part in chop_cells(line, columns)] or [""]
            role = _ROLES.get(entry.level, "text")
            rows[:0] = [
                [Span(" " * len(stamp) if at else stamp, "muted"), Span(part, role)] for at, part in enumerate(parts)
            ]
        note = "" if self._last is None else f"↓ {len(snapshot.log) - len(entries)} more"
        if snapshot.attached:
            note = note or "the job's own output is not seen"
        nothing = "dltui has nothing to say yet." if snapshot.attached else "The workload has printed nothing."
        return box(self.TITLE, gaps + (rows[-room:] or [[Span(nothing, "muted")]]), width, height, note)

    def action_move(self, rows: int) -> None:
        count = len(self.dashboard.snapshot.log)
        last = max(1, (count if self._last is None else self._last) + rows)
        self._last = None if last >= count else last
        self.redraw()
