"""The first tab: charts, and the settings panel, which has the keys."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from textual.binding import Binding, BindingType

from dltui.model import units
from dltui.model.knobs import Knob, show_value
from dltui.model.text import printable
from dltui.ui.canvas import Tab
from dltui.ui.drawing.lines import (
    Line,
    Span,
    beside,
    box,
    fit,
    joined_below,
    more_below,
    safe,
    shares,
    shorten,
    width_of,
    wrapped,
)
from dltui.ui.drawing.tables import selected
from dltui.ui.keys import TabCommand
from dltui.ui.snapshot import Focus, Snapshot
from dltui.ui.tabs import account, incidents, loop_lines, panels
from dltui.ui.tabs.listings import loader_table, trial_table
from dltui.ui.tabs.panels import Panel
from dltui.ui.tabs.workers import process_table, timeline

_DATASET = Knob("dataset", "", "Press enter to choose another.")
_CLEAR_GAIN = 0.05
_LEAST_GAIN = 0.005  # Anything less is shown as +0%.
_ROOMY_WIDTH = 120
_ROOMY_HEIGHT = 32
_VERY_TALL = 38


class _Row(NamedTuple):
    """Panels side by side."""

    height: int
    panels: Sequence[Panel]
    weights: Sequence[float] = ()
    """How they share the width. By default they share it equally."""
    joins_above: bool = False
    """Whether its upper edge is also the lower edge of the row above, which must have no note there."""


def _where_the_rest_is(count: int, height: int) -> str:
    """The note for a table whose rows may not all fit in its box."""
    if count > height - 3:
        return f"{count} in all, in tab 3"
    return ""


def _trials(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    return box("Trials", trial_table(snapshot, snapshot.trials[-max(1, height - 3) :], width - 4), width, height)


def _loaders(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    note = _where_the_rest_is(len(snapshot.loaders), height)
    return box("Loaders", loader_table(snapshot, width - 4, height - 3), width, height, note)


def _stacked(upper: Panel, lower: Panel, upper_height: int) -> Panel:
    """The two share an edge."""

    def draw(snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if height - upper_height < 2:
            return upper(snapshot, width, height)
        return joined_below(upper(snapshot, width, upper_height), lower(snapshot, width, height - upper_height + 1))

    return draw


def _machine_height(gpus: int, height: int) -> int:
    """The height of the machine's panel. At 80x24 a job's overview has 17 for its boxes, and one can go to a GPU."""
    without_gpus = 5 if height >= 15 else 4
    return without_gpus + max(0, min(gpus, height - 16, 4))


def _from_outside(snapshot: Snapshot, height: int, is_tall: bool) -> list[_Row]:
    """The layout for an attached job, which leaves out the panels that only a probe could fill."""
    gpus = len(snapshot.system.get("gpus", ()))
    resources: list[Panel]
    if is_tall:
        middle = height // 4
        resources = [panels.cpu, panels.memory]
        if gpus:
            resources.append(panels.gpus)
    else:
        height += 1  # Two rows share an edge.
        middle = _machine_height(gpus - 1, height)  # The first GPU takes the row of the wait.
        resources = [panels.machine]
    lower: list[Panel] = [_processes_or_ranks]
    if snapshot.level != "outside":
        lower.insert(0, panels.time_shares)
    top = max(3, (height - middle) // 2)
    return [
        _Row(top, [panels.throughput, panels.feeding]),
        _Row(middle, [*resources, panels.reach]),
        _Row(height - top - middle, lower, joins_above=not is_tall),
    ]


def _processes_or_ranks(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    if len(snapshot.loaders) > 1:
        return _loaders(snapshot, width, height)
    if not (snapshot.focus and snapshot.focus.processes):
        return box("Processes", [], width, height)
    processes = snapshot.focus.processes
    note = _where_the_rest_is(len(processes), height)
    return box("Processes", process_table(processes, width - 4), width, height, note)


class Overview(Tab):
    KEY = 1
    TITLE = "Overview"
    ABOUT = "Where a job's time went; throughput, latency and the machine, and the settings"
    COMMANDS = (
        TabCommand("↑↓ ←→", "", "Choose a setting, and change it"),
        TabCommand("enter", "edit", "Type a value for the chosen setting"),
        TabCommand("s", "sweep", "Sweep the chosen setting"),
    )
    HINTS = (("↑↓", "setting"), ("←→", "change"))
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", id="lower"),
        Binding("right,l", "step(1)", id="raise"),
        Binding("enter", "edit", id="edit"),
        Binding("s", "sweep", id="sweep"),
    ]

    _chosen: str | None = None

    def hints(self, snapshot: Snapshot) -> tuple[tuple[str, ...], ...]:
        if self.dashboard.reader.playhead or snapshot.shown_loop:
            return ()
        if snapshot.mode == "run" and snapshot.running and snapshot.level in ("outside", "stacks"):
            return (("i", "go inside", "app.go_inside"),)
        return self.HINTS

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if width < 40 or height < 10:
            return wrapped("The overview needs at least 40 columns and 15 rows.", width)
        if snapshot.shown_loop:
            return loop_lines.page(snapshot, snapshot.shown_loop, width, height)
        lines: list[Line] = []
        for row in self._layout(snapshot, width, height):
            widths = shares(width, *(row.weights or [1] * len(row.panels)))
            drawn = beside(*(panel(snapshot, own, row.height) for panel, own in zip(row.panels, widths, strict=True)))
            lines = joined_below(lines, drawn) if row.joins_above else lines + drawn
        return lines

    def _layout(self, snapshot: Snapshot, width: int, height: int) -> list[_Row]:
        is_tall = height >= _ROOMY_HEIGHT
        is_roomy = is_tall and width >= _ROOMY_WIDTH
        leading = []
        if snapshot.mode == "run":
            leading.append(self._whole_run(snapshot, height, is_roomy))
            height -= leading[0].height
        if snapshot.attached and not (snapshot.focus and snapshot.focus.row.is_probed):
            return leading + _from_outside(snapshot, height, is_tall)
        if is_roomy:
            return leading + self._roomy(snapshot, height)
        return leading + self._compact(snapshot, height)

    def _whole_run(self, snapshot: Snapshot, height: int, is_roomy: bool) -> _Row:
        has_colours = self.dashboard.palette.blends
        if not is_roomy:
            return _Row(2, [functools.partial(account.strip, has_colours=has_colours)])
        shown: list[Panel] = [functools.partial(account.panel, has_colours=has_colours)]
        if not snapshot.incidents:
            return _Row(4, shown)
        return _Row(5 if height >= _VERY_TALL else 4, [*shown, incidents.panel])

    def _compact(self, snapshot: Snapshot, height: int) -> list[_Row]:
        is_a_job = snapshot.mode == "run"
        if is_a_job:
            height += 1  # Two rows share an edge, to make room for the account.
        middle = _machine_height(len(snapshot.system.get("gpus", ())), height)
        spare = height - middle
        work: Panel = panels.time_shares
        if _shows_order(snapshot):
            work = panels.shuffle
        lower: list[Panel] = [self._settings, work]
        if len(snapshot.loaders) > 1:
            lower = [_stacked(self._settings, work, 4), _loaders]
        top = max(3, spare // 2)
        return [
            _Row(top, [panels.throughput, panels.latency]),
            _Row(middle, [panels.machine, panels.queues]),
            _Row(height - top - middle, lower, joins_above=is_a_job),
        ]

    def _roomy(self, snapshot: Snapshot, height: int) -> list[_Row]:
        lanes = len(snapshot.focus.lanes) if snapshot.focus else 0
        lowest: list[Panel] = []
        if lanes:
            lowest.append(self._timeline)
        if len(snapshot.loaders) > 1:
            lowest.append(_loaders)
        elif len(snapshot.trials) > 1:
            lowest.append(_trials)
        resources: list[Panel] = [panels.cpu, panels.memory, panels.queues, panels.histogram]
        if snapshot.system.get("gpus"):
            resources.append(panels.gpus)
        work: list[Panel] = [self._settings, panels.time_shares]
        work_weights = [1, 2]
        if _shows_order(snapshot):
            work.append(panels.shuffle)
            work_weights.append(1)

        last = 0
        if lowest:
            last = min(max(lanes + 4, height // 5, 7), height // 3)
        top, middle, bottom = shares(height - last, 38, 28, 34)
        rows = [
            _Row(top, [panels.throughput, functools.partial(panels.latency, with_histogram=False)]),
            _Row(middle, resources),
            _Row(bottom, work, work_weights),
        ]
        if lowest:
            rows.append(_Row(last, lowest))
        return rows

    def _timeline(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        lines = timeline(snapshot, width - 4, height - 2, self.dashboard.palette)
        hidden = len(lines) - (height - 2)
        if hidden > 0:  # the axis gives way first, and the legend stays
            lines = [*lines[: height - 3], lines[-1]]
        note = ""
        if hidden > 1:
            note = f"{hidden - 1} more in tab 3"
        return box("Workers", lines, width, height, note)

    @property
    def knobs(self) -> Sequence[Knob]:
        snapshot = self.dashboard.snapshot
        if not (snapshot.focus and snapshot.focus.declared):
            return ()
        if snapshot.mode == "run":
            return snapshot.focus.declared
        return (_DATASET, *snapshot.focus.declared)

    @property
    def position(self) -> int:
        """The row of the cursor. Until the user moves it, that is the first setting after the dataset."""
        names = [knob.name for knob in self.knobs]
        if self._chosen in names:
            return names.index(self._chosen)
        if names and names[0] == _DATASET.name:
            return 1
        return 0

    def _settings(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        focus, knobs = snapshot.focus, self.knobs
        if focus is None:
            return box("Settings", [], width, height)
        if not knobs:
            return box("Settings", [[Span("none to change", "muted")]], width, height)
        inner, room = width - 4, height - 2
        position = self.position
        names = min(max(len(knob.name) for knob in knobs) + 1, inner // 2)
        rows = []
        for at, knob in enumerate(knobs):
            if at == position:
                row = self._chosen_row(focus, knob, names, inner)
                row += self._outlook(focus, knob, inner - width_of(row))
                row = selected(fit(row, inner))
            else:
                row = self._other_row(focus, knob, names, inner, f"choose({at})")
                if snapshot.mode == "run":
                    row += self._outlook(focus, knob, inner - width_of(row))
            rows.append(row)
        self.top = max(0, min(max(self.top, position - room + 1), position, len(rows) - room))
        body = rows[self.top :]
        explanation = wrapped(knobs[position].help, inner, "muted")
        if len(rows) + len(explanation) < room:
            body += [[], *explanation]
        elif len(rows) + len(explanation) == room:
            body += explanation
        return box("Settings", body, width, height, more_below(len(rows) - self.top - room), focused=True)

    def _chosen_row(self, focus: Focus, knob: Knob, names: int, width: int) -> Line:
        return [
            *fit([safe(knob.name, "text bold")], names),
            Span("◂ ", "accent", "step(-1)"),
            self._value(focus, knob, "accent bold", width - names - 4, "edit"),
            Span(" ▸", "accent", "step(1)"),
        ]

    def _other_row(self, focus: Focus, knob: Knob, names: int, width: int, action: str) -> Line:
        gap = Span("  ", "text", action)
        value = self._value(focus, knob, "text", width - names - 4, action)
        return [*fit([safe(knob.name, "muted", action)], names), gap, value, gap]

    def _value(self, focus: Focus, knob: Knob, role: str, width: int, action: str) -> Span:
        text = focus.row.source if knob is _DATASET else show_value(self.changes.value_of(knob))
        if knob.name in self.changes:  # It is not in force yet.
            role = "warn bold"
        return Span(shorten(printable(text), width, keep_end=True), role, action)

    def _outlook(self, focus: Focus, knob: Knob, room: int) -> Line:
        """What the value that has just been chosen would give, or else the one most worth trying."""
        outlooks = focus.outlooks.get(knob.name, {})
        value = next(iter(outlooks), None)
        if knob.name in self.changes:
            value = self.changes.value_of(knob)
        if value not in outlooks or (gain := outlooks[value].gain) is None:
            return []
        interval = outlooks[value].gain_interval
        role = "muted"
        if gain >= _CLEAR_GAIN and interval and interval[0] >= _LEAST_GAIN:
            role = "good"
        shown, change = show_value(value), units.change(1 + gain)
        in_full = f"  {shown} would give {change}"
        if change == "+0%":
            in_full = f"  {shown} would not help"
        for text in (in_full, f" {shown}: {change}"):
            if len(text) <= room:
                return [Span(text, role, "app.what_if")]
        return []

    def action_choose(self, position: int) -> None:
        if self.knobs:
            self._chosen = self.knobs[min(max(position, 0), len(self.knobs) - 1)].name
            self.redraw()

    def action_move(self, rows: int) -> None:
        self.action_choose(self.position + rows)

    def action_step(self, direction: int) -> None:
        if not self.knobs:
            return
        knob = self.knobs[self.position]
        if isinstance(knob.default, str) and not knob.choices:
            self.action_edit()
        else:
            self.changes.step(knob, direction)

    def action_edit(self) -> None:
        if self.knobs and self.knobs[self.position] is _DATASET:
            self.changes.pick_dataset()
        elif self.knobs:
            self.changes.ask(self.knobs[self.position])

    def action_sweep(self) -> None:
        if self.knobs and self.knobs[self.position] is not _DATASET:
            self.changes.ask(self.knobs[self.position], sweep=True)


def _shows_order(snapshot: Snapshot) -> bool:
    return snapshot.focus is not None and snapshot.focus.row.kind == "lerobot"
