"""The widget that all of the dashboard is drawn on. It sends the terminal only the cells that changed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, cast

from rich.console import COLOR_SYSTEMS
from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from dltui.ui.changes import Changes
from dltui.ui.drawing.lines import Line, Span, box, cells, fit, width_of
from dltui.ui.hangup import HangUpDriver
from dltui.ui.keys import TabCommand
from dltui.ui.repaint import changed_parts, escapes
from dltui.ui.shell import Shell
from dltui.ui.snapshot import Snapshot
from dltui.ui.tab_data import TabData

_SHADED = str.maketrans("▁▂▃▄▅▆▇█", "   ░░░░░")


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
        if old != self._drawn and not (len(old) == len(self._drawn) and self._repaint(old)):
            self.refresh()

    def _repaint(self, old: list[Line]) -> bool:
        """Writes what has changed straight to the terminal, unless a dialog may lie over it."""
        driver, place = self.app._driver, self.region
        if not (isinstance(driver, HangUpDriver) and driver.shows_the_app and len(self.app.screen_stack) == 1):
            return False
        if place.size != self.size or width_of(old[0]) != place.width:
            return False
        rows = ((y, a, b) for y, (a, b) in enumerate(zip(old, self._drawn, strict=True)) if a != b)
        parts = [(place.x + x, place.y + y, part) for y, a, b in rows for x, part in changed_parts(a, b)]
        if parts:
            driver.write(escapes(parts, self._styler(), COLOR_SYSTEMS.get(self.app.console.color_system or "")))
            driver.flush()
        return True

    def on_resize(self) -> None:
        self._drawn = []
        self.redraw()

    def _styler(self) -> Callable[[Line], list[Segment]]:
        palette = self.dashboard.palette
        filters = self.get_line_filters()
        background = self.background_colors[1]

        def styled(line: Line) -> list[Segment]:
            segments = []
            for text, role, _ in line:
                if not palette.blends and "soft" in role.partition(" on ")[0]:
                    text = text.translate(_SHADED)
                segments.append(Segment(text, palette.style(role)))
            for each in filters:
                segments = each.apply(segments, background)
            return segments

        return styled

    def render_lines(self, crop: Region) -> list[Strip]:
        """Bypasses Textual's cache of lines, which does not learn of what is written straight to the terminal."""
        if not self._drawn:
            self.redraw()
        styled, blank = self._styler(), [Span(" " * self.size.width)]
        lines = (self._drawn[y] if y < len(self._drawn) else blank for y in crop.line_range)
        return [Strip(Segment.simplify(styled(line))).crop_extend(*crop.column_span, None) for line in lines]

    async def on_click(self, event: events.Click) -> None:
        if event.y >= len(self._drawn):
            return
        x = event.x
        for span in self._drawn[event.y]:
            x -= cells(span.text)
            if x < 0:
                if span.action:
                    await self.run_action(span.action)
                return


class Tab(Canvas, can_focus=True):
    """A tab: what it declares, and its body. It gives `content` for a box that scrolls, or else its own `draw`."""

    KEY: ClassVar[int]
    """The digit that shows it, and so its place in the bar."""
    TITLE: ClassVar[str]
    ABOUT: ClassVar[str]
    """What it shows, in a line for the help."""
    DATA: ClassVar[TabData[Any] | None] = None
    """What it needs beyond the figures that every snapshot has."""
    COMMANDS: ClassVar[tuple[TabCommand, ...]] = ()
    HINTS: ClassVar[tuple[tuple[str, ...], ...]] = (("↑↓", "scroll"),)
    """For the bottom line: a key, a word, and perhaps what a click does."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", id="up"),
        Binding("down,j", "move(1)", id="down"),
        Binding("pageup", "page(-1)", id="page-up"),
        Binding("pagedown", "page(1)", id="page-down"),
        Binding("home", "move(-1000000)", id="first"),
        Binding("end", "move(1000000)", id="last"),
    ]

    top = 0

    def __init__(self, changes: Changes) -> None:
        super().__init__(f"tab-{self.KEY}")
        self.changes = changes

    def badge(self, snapshot: Snapshot) -> str:
        """A short note for the bar, where it stands after the title."""
        return ""

    def hints(self, snapshot: Snapshot) -> tuple[tuple[str, ...], ...]:
        return self.HINTS

    def content(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        lines, room = self.content(snapshot, width - 4, height - 2), height - 2
        self.top = max(0, min(self.top, len(lines) - room))
        note = ""
        if len(lines) > room:
            note = f"↓ {self.top + 1}-{self.top + room} of {len(lines)}"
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
