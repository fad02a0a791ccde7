"""The widget that all of the dashboard is drawn on. It sends the terminal only the cells that changed."""

from __future__ import annotations

from typing import ClassVar, cast

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from dltui.ui.drawing.lines import Line, Span, box, cells, fit, width_of
from dltui.ui.shell import Shell
from dltui.ui.snapshot import Snapshot

_SHADED = str.maketrans("▁▂▃▄▅▆▇█", "   ░░░░░")


def _changed_cells(old: Line, new: Line, width: int) -> tuple[int, int]:
    same_start = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    same_end = next((at for at, (a, b) in enumerate(zip(old[::-1], new[::-1], strict=False)) if a != b), 0)
    start = width_of(new[:same_start])
    return start, max(start + 1, width - width_of(new[len(new) - same_end :]))


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._drawn: list[Line] = []

    @property
    def dashboard(self) -> Shell:
        return cast(Shell, self.app)

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        if not (self.display and width and height):
            return
        old = self._drawn
        self._drawn = [fit(line, width) for line in self.draw(self.dashboard.snapshot, width, height)[:height]]
        if len(old) != len(self._drawn):
            self.refresh()
            return
        for y, (before, after) in enumerate(zip(old, self._drawn, strict=True)):
            if before != after:
                start, end = _changed_cells(before, after, width)
                self.refresh(Region(start, y, end - start, 1))

    def on_resize(self) -> None:
        self._drawn = []
        self.redraw()

    def render_line(self, y: int) -> Strip:
        palette = self.dashboard.palette
        if not self._drawn and y == 0:
            self.redraw()
        line = self._drawn[y] if y < len(self._drawn) else [Span(" " * self.size.width)]
        segments = []
        for text, role, _ in line:
            shaded = not palette.blends and "soft" in role.partition(" on ")[0]
            segments.append(Segment(text.translate(_SHADED) if shaded else text, palette.style(role)))
        return Strip(Segment.simplify(segments))

    async def on_click(self, event: events.Click) -> None:
        x = event.x
        for span in self._drawn[event.y] if event.y < len(self._drawn) else ():
            x -= cells(span.text)
            if x < 0:
                if span.action:
                    await self.run_action(span.action)
                return


class Tab(Canvas, can_focus=True):
    """A tab's body. Its box scrolls, unless it draws itself."""

    TITLE: ClassVar[str]
    HINTS: ClassVar[tuple[tuple[str, str], ...]] = (("↑↓", "scroll"),)
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", id="up"),
        Binding("down,j", "move(1)", id="down"),
        Binding("pageup", "page(-1)", id="page-up"),
        Binding("pagedown", "page(1)", id="page-down"),
        Binding("home", "move(-1000000)", id="first"),
        Binding("end", "move(1000000)", id="last"),
    ]

    top = 0

    def __init__(self) -> None:
        super().__init__(self.TITLE.lower())

    def content(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        lines, room = self.content(snapshot, width - 4, height - 2), height - 2
        self.top = max(0, min(self.top, len(lines) - room))
        note = f"↓ {self.top + 1}-{self.top + room} of {len(lines)}" if len(lines) > room else ""
        return box(self.TITLE, lines[self.top :], width, height, note)

    def action_move(self, rows: int) -> None:
        self.top += rows
        self.redraw()

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 4))

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)


def shown_tab(tabs: list[Tab]) -> Tab:
    return next((tab for tab in tabs if tab.styles.display != "none"), tabs[0])
