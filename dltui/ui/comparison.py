"""Two runs side by side: the verdict, where the time went, the rates over time, and what differed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.filter import LineFilter

from dltui.report.charts import Chart
from dltui.report.comparing.words import Told
from dltui.ui import themes
from dltui.ui.ascii_filter import AsciiFilter
from dltui.ui.canvas import Canvas
from dltui.ui.comparison_panels import body, title
from dltui.ui.drawing.lines import Line, Span, joined, key_hint, more_below, padded, spread
from dltui.ui.palette import Palette
from dltui.ui.snapshot import Snapshot


class Sides(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "toggle_all"),
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
    ]

    def __init__(self, told: Told, charts: Mapping[str, Chart]) -> None:
        super().__init__("sides")
        self._told, self._charts = told, charts
        self._top = 0
        self._shows_all = False

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        room = max(1, height - 2)
        lines, is_cut = body(self._told, self._charts, width, room, self._shows_all)
        self._top = max(0, min(self._top, len(lines) - room))
        hints = [key_hint("q", "quit", "app.quit")]
        if is_cut or self._shows_all:
            hints.insert(0, key_hint("enter", "show all" if is_cut else "show less", "toggle_all"))
        if len(lines) > room:
            hints.insert(0, key_hint("↑↓", "scroll"))
        hidden = [Span(f"{more_below(len(lines) - self._top - room)} ", "warn bold")]
        footer = spread([Span(" "), *joined(hints, width - 1)], hidden, width)
        return [title(self._told, width), *padded(lines[self._top :], room), footer]

    def action_toggle_all(self) -> None:
        self._shows_all = not self._shows_all
        self.redraw()

    def action_move(self, rows: int) -> None:
        self._top += rows
        self.redraw()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 4))

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)


class Comparison(App[None]):
    TITLE = "dltui"
    CSS = "Sides { height: 1fr; }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,ctrl+c,escape", "quit")]

    def __init__(self, told: Told, charts: Mapping[str, Chart], theme: themes.Theme, ascii_only: bool) -> None:
        self._ascii = [AsciiFilter()] if ascii_only else []
        self.palette = Palette(theme, colourless=bool(os.environ.get("NO_COLOR")))
        self.snapshot = Snapshot()
        super().__init__(ansi_color=True if self.palette.colourless else None)
        self.register_theme(self.palette.for_textual("dltui"))
        self.theme = "dltui"
        self._sides = Sides(told, charts)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def compose(self) -> ComposeResult:
        yield self._sides

    def on_mount(self) -> None:
        self._sides.focus()
