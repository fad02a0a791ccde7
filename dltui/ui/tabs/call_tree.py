"""The call tree of the Stages tab, with its cursor and what the user has opened."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dltui.analysis.call_tree import Branch, Path
from dltui.model import units
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, box, clickable, fit, more_below, safe, width_of, wrapped
from dltui.ui.drawing.tables import selected

_LEAST_SHOWN = 0.005
_OPEN_FROM = 0.25


def _leads_to_a_line(branch: Branch) -> bool:
    return any(child.call.line or _leads_to_a_line(child) for child in branch.children)


class CallTree:
    def __init__(self) -> None:
        self._opened: dict[Path, bool] = {}
        self._chosen: Path | None = None
        self._top = 0
        self._rows: list[Branch] = []

    def _is_open(self, branch: Branch, is_first_root: bool) -> bool:
        """Until the user says otherwise, the way to the costliest lines is open."""
        is_usually_open = is_first_root and branch.share >= _OPEN_FROM
        is_usually_open = is_usually_open and (len(branch.path) <= 2 or _leads_to_a_line(branch))
        return self._opened.get(branch.path, is_usually_open)

    def _walk(self, branch: Branch, is_first_root: bool) -> Iterator[Branch]:
        yield branch
        if not self._is_open(branch, is_first_root):
            return
        for child in branch.children:
            if child.share >= _LEAST_SHOWN:
                yield from self._walk(child, is_first_root)

    def take(self, roots: Sequence[Branch]) -> int:
        """Shows these trees from now on, and returns how many rows they take."""
        self._rows = [row for at, root in enumerate(roots) for row in self._walk(root, at == 0)]
        return len(self._rows)

    @property
    def position(self) -> int:
        """The row of the cursor. Until the user moves it, that is the costliest line."""
        paths = [row.path for row in self._rows]
        if self._chosen in paths:
            return paths.index(self._chosen)
        at = 0
        while at + 1 < len(paths) and paths[at + 1][:-1] == paths[at]:
            at += 1
        return at

    def _shows_children(self, at: int) -> bool:
        return at + 1 < len(self._rows) and self._rows[at + 1].path[:-1] == self._rows[at].path

    def choose(self, position: int) -> None:
        if self._rows:
            self._chosen = self._rows[min(max(position, 0), len(self._rows) - 1)].path

    @property
    def is_at_end(self) -> bool:
        return self.position >= len(self._rows) - 1

    def open(self, wanted: bool | None) -> None:
        """None toggles. Closing what is closed goes to its caller, and opening what is open goes inside."""
        if not self._rows:
            return
        at = self.position
        row, is_open = self._rows[at], self._shows_children(at)
        self._chosen = row.path
        if wanted is None or (wanted != is_open and row.children):
            self._opened[row.path] = not is_open
        elif wanted and is_open:
            self.choose(at + 1)
        elif not wanted:
            self._chosen = row.path[:-1] or row.path

    def _mark(self, at: int) -> str:
        if self._shows_children(at):
            return "▾"
        if self._rows[at].children:
            return "▸"
        return " "

    def _line(self, at: int, width: int) -> Line:
        row = self._rows[at]
        call, depth = row.call, len(row.path)
        gauge = 12 if width > 70 else 6
        if depth == 1:
            line = [Span(" " * (gauge + 5))]
        else:
            line = [Span(f"{units.percent(row.share):>4} "), *charts.gauge(row.share, gauge, "accent")]
        line.append(Span(" " * depth + f"{self._mark(at)} ", "accent"))
        if call.line:
            return [*line, safe(call.line, "cpu bold"), safe(f" {call.name}  ", "muted"), safe(call.code)]
        line.append(safe(call.name, "text bold" if depth <= 2 else "text"))
        if depth == 1:
            line.append(Span(f"  {units.plural(round(row.samples), 'stack sample')}", "muted"))
        return line

    def source(self, width: int) -> list[Line]:
        """The chosen line's text, where its row has no room for it."""
        at = self.position
        code = self._rows[at].call.code
        if code and width_of(self._line(at, width - 5)) > width - 5:
            return wrapped(code, width - 4, "text bold")[:2]
        return []

    def draw(self, width: int, height: int) -> list[Line]:
        position, source = self.position, self.source(width)
        room = max(1, height - 2 - len(source))
        self._top = max(0, min(max(self._top, position - room + 1), position, len(self._rows) - room))
        body = []
        for at in range(self._top, min(self._top + room, len(self._rows))):
            line = clickable(fit(self._line(at, width - 5), width - 5), f"click_row({at})")
            if at == position:
                body.append(selected([Span("▌", "accent"), *line]))
            else:
                body.append([Span(" "), *line])
        hidden = len(self._rows) - self._top - room
        return box("Call tree", body + source, width, height, more_below(hidden), focused=True)
