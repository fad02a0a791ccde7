"""The first tab: charts, and the settings panel, which has the keys."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from dltui.model import units
from dltui.model.knobs import Knob, show_value
from dltui.model.text import printable
from dltui.ui.canvas import Tab
from dltui.ui.drawing.lines import Line, Span, beside, box, fit, safe, shares, shorten, width_of, wrapped
from dltui.ui.drawing.tables import selected
from dltui.ui.keys import TabCommand
from dltui.ui.snapshot import Focus, Snapshot
from dltui.ui.tabs import panels
from dltui.ui.tabs.listings import loader_table, trial_table
from dltui.ui.tabs.panels import Panel
from dltui.ui.tabs.workers import process_table, timeline

_DATASET = Knob("dataset", "", "Press enter to choose another.")
_CLEAR_GAIN = 0.05
_ROOMY = (120, 32)


def _trials(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    return box("Trials", trial_table(snapshot, snapshot.trials[-max(1, height - 3) :], width - 4), width, height)


def _loaders(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    note = f"{len(snapshot.loaders)} in all, in tab 3" if len(snapshot.loaders) > height - 3 else ""
    return box("Loaders", loader_table(snapshot, width - 4, height - 3), width, height, note)


def _stacked(upper: Panel, lower: Panel, upper_height: int | None = None) -> Panel:
    def draw(snapshot: Snapshot, width: int, height: int) -> list[Line]:
        first = upper_height or height // 2
        if height - first < 3:
            return upper(snapshot, width, height)
        return [*upper(snapshot, width, first), *lower(snapshot, width, height - first)]

    return draw


def _rows_for(gpus: int, height: int) -> int:
    """At 80x24, a job's overview has 18 rows, and one of them can go to a GPU."""
    return max(0, min(gpus, height - 17, 4))


def _from_outside(snapshot: Snapshot, height: int) -> list[tuple[int, list[tuple[float, Panel]]]]:
    """Without the panels that only a probe could fill."""
    gpus, is_tall = len(snapshot.system.get("gpus", ())), height >= _ROOMY[1]
    middle = height // 4 if is_tall else (5 if height >= 15 else 4) + _rows_for(gpus - 1, height)
    top = max(3, (height - middle) // 2)
    charted: list[Panel] = [panels.cpu, panels.memory, *[panels.gpus] * bool(gpus)]
    lower: list[Panel] = [*[panels.time_shares] * (snapshot.level != "outside"), _processes_or_ranks]
    return [
        (top, [(1, panels.throughput), (1, panels.feeding)]),
        (middle, [(1, panel) for panel in (*(charted if is_tall else [panels.machine]), panels.reach)]),
        (height - top - middle, [(1, panel) for panel in lower]),
    ]


def _processes_or_ranks(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    if len(snapshot.loaders) > 1:
        return _loaders(snapshot, width, height)
    processes = snapshot.focus.processes if snapshot.focus else ()
    note = f"{len(processes)} in all, in tab 3" if len(processes) > height - 3 else ""
    return box("Processes", process_table(processes, width - 4) if processes else [], width, height, note)


class Overview(Tab):
    KEY = 1
    TITLE = "Overview"
    ABOUT = "Throughput, latency and the machine, and the settings"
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
        if self.dashboard.reader.playhead:
            return ()
        if snapshot.mode == "run" and snapshot.running and snapshot.level in ("outside", "stacks"):
            return (("i", "go inside", "app.go_inside"),)
        return self.HINTS

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if width < 40 or height < 10:
            return wrapped("The overview needs at least 40 columns and 15 rows.", width)
        lines: list[Line] = []
        roomy = width >= _ROOMY[0] and height >= _ROOMY[1]
        is_outside = snapshot.attached and not (snapshot.focus and snapshot.focus.row.is_probed)
        layout = _from_outside if is_outside else self._roomy if roomy else self._compact
        for row_height, row in (each for each in layout(snapshot, height) if each[1]):
            widths = shares(width, *(weight for weight, _ in row))
            lines += beside(*(panel(snapshot, own, row_height) for (_, panel), own in zip(row, widths, strict=True)))
        return lines

    def _compact(self, snapshot: Snapshot, height: int) -> list[tuple[int, list[tuple[float, Panel]]]]:
        middle = (5 if height >= 15 else 4) + _rows_for(len(snapshot.system.get("gpus", ())), height)
        several = len(snapshot.loaders) > 1
        top = max(3, (height - middle - several) // 2)
        left: Panel = self._settings
        right: Panel = panels.shuffle if _shows_order(snapshot) else panels.time_shares
        if several:
            left, right = _stacked(left, right, 4), _loaders
        return [
            (top, [(1, panels.throughput), (1, panels.latency)]),
            (middle, [(1, panels.machine), (1, panels.queues)]),
            (height - top - middle, [(1, left), (1, right)]),
        ]

    def _roomy(self, snapshot: Snapshot, height: int) -> list[tuple[int, list[tuple[float, Panel]]]]:
        lowest: list[Panel] = [self._timeline] * bool(snapshot.focus and snapshot.focus.lanes)
        lowest += [_loaders] if len(snapshot.loaders) > 1 else [_trials] * (len(snapshot.trials) > 1)
        lanes = len(snapshot.focus.lanes) if snapshot.focus else 0
        last = min(max(lanes + 4, height // 5, 7), height // 3) if lowest else 0
        top, middle, bottom = shares(height - last, 38, 28, 34)
        resources: list[Panel] = [panels.cpu, panels.memory, panels.queues, panels.histogram]
        resources += [panels.gpus] * bool(snapshot.system.get("gpus"))
        work: list[tuple[float, Panel]] = [(2, panels.time_shares), *[(1, panels.shuffle)] * _shows_order(snapshot)]
        return [
            (top, [(1, panels.throughput), (1, functools.partial(panels.latency, with_histogram=False))]),
            (middle, [(1, panel) for panel in resources]),
            (bottom, [(1, self._settings), *work]),
            (last, [(1, panel) for panel in lowest]),
        ]

    def _timeline(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        lines = timeline(snapshot, width - 4, height - 2, self.dashboard.palette)
        hidden = len(lines) - (height - 2)
        if hidden > 0:  # the axis gives way first, and the legend stays
            lines = [*lines[: height - 3], lines[-1]]
        return box("Workers", lines, width, height, f"{hidden - 1} more in tab 3" if hidden > 1 else "")

    @property
    def knobs(self) -> Sequence[Knob]:
        snapshot = self.dashboard.snapshot
        declared = snapshot.focus.declared if snapshot.focus else ()
        return declared if snapshot.mode == "run" or not declared else (_DATASET, *declared)

    @property
    def position(self) -> int:
        names = [knob.name for knob in self.knobs]
        return names.index(self._chosen) if self._chosen in names else int(names[:1] == [_DATASET.name])

    def _settings(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        knobs, position, inner, room = self.knobs, self.position, width - 4, height - 2
        if not (knobs and snapshot.focus):
            return box("Settings", [[Span("none to change", "muted")]] * bool(snapshot.focus), width, height)
        names = min(max(len(knob.name) for knob in knobs) + 1, inner // 2)
        rows = []
        for at, knob in enumerate(knobs):
            current, choose = at == position, f"choose({at})"
            value = snapshot.focus.row.source if knob is _DATASET else show_value(self.changes.value_of(knob))
            waiting = knob.name in self.changes
            role = "warn bold" if waiting else "accent bold" if current else "text"
            arrows = ("◂ ", " ▸") if current else ("  ", "  ")
            row = [
                *fit([safe(knob.name, "text bold" if current else "muted", choose)], names),
                Span(arrows[0], "accent", "step(-1)" if current else choose),
                Span(shorten(printable(value), inner - names - 4, keep_end=True), role, "edit" if current else choose),
                Span(arrows[1], "accent", "step(1)" if current else choose),
            ]
            if current or snapshot.mode == "run":
                row += self._outlook(snapshot.focus, knob, inner - width_of(row))
            rows.append(selected(fit(row, inner)) if current else row)
        self.top = max(0, min(max(self.top, position - room + 1), position, len(rows) - room))
        hidden = len(rows) - self.top - room
        explanation = wrapped(knobs[position].help, inner, "muted")
        body = [*rows[self.top :], [], *explanation] if len(rows) + len(explanation) < room else rows[self.top :]
        return box("Settings", body, width, height, f"↓ {hidden} more" if hidden > 0 else "", focused=True)

    def _outlook(self, focus: Focus, knob: Knob, room: int) -> Line:
        """What the value that has just been chosen would give, or else the one most worth trying."""
        outlooks, chosen = focus.outlooks.get(knob.name, {}), self.changes.value_of(knob)
        value = chosen if knob.name in self.changes else next(iter(outlooks), None)
        if value not in outlooks or (gain := outlooks[value].gain) is None:
            return []
        is_clear = gain >= _CLEAR_GAIN and (outlooks[value].gain_interval or (0,))[0] >= 0.005
        role, change = "good" if is_clear else "muted", units.change(1 + gain)
        texts = (f"  {show_value(value)} would give {change}", f" {show_value(value)}: {change}", "")
        if change == "+0%":
            texts = (f"  {show_value(value)} would not help", *texts[1:])
        return [Span(next(text for text in texts if len(text) <= max(room, 0)), role, "app.what_if")]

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
