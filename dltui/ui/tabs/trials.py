"""The fourth tab: every trial, to go back to or to compare."""

from __future__ import annotations

from typing import ClassVar

from textual.binding import Binding, BindingType

from dltui.model.knobs import show_settings
from dltui.ui.canvas import Tab
from dltui.ui.drawing.lines import Line, Span, box, clickable, fit, wrapped
from dltui.ui.drawing.tables import selected
from dltui.ui.keys import TabCommand
from dltui.ui.snapshot import Snapshot, TrialRow
from dltui.ui.tabs import panels
from dltui.ui.tabs.listings import trial_table

_LEAST_TABLE = 7  # rows
_LEAST_CHART = 7


class Trials(Tab):
    KEY = 4
    TITLE = "Trials"
    ABOUT = "Every trial, to go back to or to compare"
    COMMANDS = (
        TabCommand("r", "restore", "Restore the settings of the chosen trial"),
        TabCommand("m", "mark", "Mark the chosen trial; two marks compare"),
    )
    HINTS = (("↑↓", "trial"), ("enter", "restore"), ("m", "compare"))
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,r", "restore", id="restore"),
        Binding("m", "mark", id="mark"),
    ]

    _number: int | None = None
    """None follows the newest."""

    @property
    def row(self) -> TrialRow | None:
        trials = self.dashboard.snapshot.trials
        if not trials:
            return None
        return trials[min(self._number or len(trials), len(trials)) - 1]

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        chosen, inner = self.row, width - 4
        if chosen is None:
            return box(self.TITLE, [[Span("No trial has begun yet.", "muted")]], width, height)
        about = self._about(snapshot, chosen, width)[: max(0, height - 6)]
        if (spare := height - len(about) - max(len(snapshot.trials) + 3, _LEAST_TABLE)) >= _LEAST_CHART:
            about += panels.throughput(snapshot, width, spare)
        room = height - len(about) - 3
        self.top = max(0, min(max(self.top, chosen.number - room), chosen.number - 1, len(snapshot.trials) - room))
        rows = snapshot.trials[self.top : self.top + room]
        header, *lines = trial_table(snapshot, rows, inner - 2)
        body = [[Span("  "), *header]]
        marked = self.dashboard.reader.choices.compared
        for row, line in zip(rows, lines, strict=True):
            mark = " "
            if row.number in marked:
                mark = "AB"[marked.index(row.number)]
            elif row is chosen:
                mark = "▸"
            line = fit([Span(f"{mark} ", "accent bold"), *line], inner)
            if row is chosen:
                body.append(selected(clickable(line, "restore")))
            else:
                body.append(clickable(line, f"choose({row.number})"))
        return box(self.TITLE, body, width, height - len(about), f"{chosen.number} of {len(snapshot.trials)}") + about

    @staticmethod
    def _about(snapshot: Snapshot, row: TrialRow, width: int) -> list[Line]:
        if snapshot.comparison:
            title, body = "B against A", [line for text in snapshot.comparison for line in wrapped(text, width - 4)]
        else:
            title = f"Trial {row.number} · {row.source} · {row.status}"
            if row.promise:
                title += f" · {row.promise}"
            body = wrapped(row.error or "", width - 4, "bad")[:3]
            body += wrapped(show_settings(row.knobs), width - 4, "muted")
        return box(title, body, width, min(len(body), 9) + 2)

    def action_choose(self, number: int) -> None:
        count = len(self.dashboard.snapshot.trials)
        self._number = None if number >= count else max(1, number)
        self.redraw()

    def action_move(self, rows: int) -> None:
        if self.row:
            self.action_choose(self.row.number + rows)

    def action_restore(self) -> None:
        if self.row:
            self.changes.restore(self.row)

    def action_mark(self) -> None:
        if self.row:
            choices, number = self.dashboard.reader.choices, self.row.number
            if number in choices.compared:
                choices.compared = tuple(each for each in choices.compared if each != number)
            else:
                choices.compared = (*choices.compared[:1], number)
            if len(choices.compared) == 1:
                self.dashboard.say("Mark a second trial with m to compare the two.")
            else:
                self.dashboard.message = None
            self.dashboard.reader.wake()
            self.dashboard.redraw()
