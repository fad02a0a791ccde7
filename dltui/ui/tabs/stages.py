"""The second tab: a batch's way from storage to the consumer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from textual.binding import Binding, BindingType

from dltui.analysis.call_tree import Branch, call_tree
from dltui.model import units
from dltui.ui.canvas import Tab
from dltui.ui.changes import Changes
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, beside, figure, fit, heading, joined, safe, shares, shorten, wrapped
from dltui.ui.drawing.tables import Column, table
from dltui.ui.keys import TabCommand
from dltui.ui.snapshot import Focus, Snapshot
from dltui.ui.tab_data import Subject, TabData
from dltui.ui.tabs.call_tree import CallTree
from dltui.ui.tabs.flow import draw_flow, framework_notes, milliseconds

_LEAST_SHOWN = 0.005
_SIDE_BY_SIDE = 160
_STAGE_COLUMNS = (
    Column("stage", text=True),
    Column("share"),
    Column("mean"),
    Column("p99", 2),
    Column("CPU", 1),
    Column("busy", 5),
    Column("calls", 4),
    Column("failed", 3),
)
_QUEUE_COLUMNS = (
    Column("queue", text=True),
    Column("size", 3),
    Column("fill"),
    Column("occupied"),
    Column("items/s", 2),
    Column("put", 1),
    Column("get", 1),
)


def _call_tree(subject: Subject) -> tuple[Branch, ...]:
    return call_tree(subject.entry.trial, subject.job.measures(subject.entry).totals)


_CALL_TREE = TabData[tuple[Branch, ...]](_call_tree, empty=())


class Stages(Tab):
    KEY = 2
    TITLE = "Stages"
    ABOUT = "A batch's way from storage to the consumer, and the call tree"
    DATA = _CALL_TREE
    COMMANDS = (TabCommand("s", "speedscope", "Save the call tree as a file for speedscope"),)
    HINTS = (("↑↓", "move"), ("←→", "close, open"), ("s", "speedscope"))
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "open(False)", id="close-call"),
        Binding("right,l", "open(True)", id="open-call"),
        Binding("enter", "open(None)", id="toggle-call"),
        Binding("s", "speedscope", id="speedscope"),
    ]

    def __init__(self, changes: Changes) -> None:
        super().__init__(changes)
        self._tree = CallTree()

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        rows = self._tree.take(_CALL_TREE.of(snapshot))
        if not rows or height < 8:
            return super().draw(snapshot, width, height)
        if width >= _SIDE_BY_SIDE:
            left, right = shares(width, 1, 1)
            return beside(self._tree.draw(left, height), super().draw(snapshot, right, height))
        others = min(len(self.content(snapshot, width - 4, height)) + 2, height // 2)
        if snapshot.focus and snapshot.focus.flow:  # a pipeline's picture is the main thing
            others = max(others, height - 5)
        upper = min(rows + len(self._tree.source(width)) + 2, height - others)
        return self._tree.draw(width, upper) + super().draw(snapshot, width, height - upper)

    def action_move(self, rows: int) -> None:
        """Past the end of the tree, the tables scroll."""
        is_below_the_tree = (rows > 0 and self._tree.is_at_end) or (rows < 0 and self.top > 0)
        if abs(rows) > 1 or is_below_the_tree:
            super().action_move(rows)
        else:
            self._tree.choose(self._tree.position + rows)
            self.redraw()

    def action_open(self, wanted: bool | None) -> None:
        self._tree.open(wanted)
        self.redraw()

    def action_click_row(self, position: int) -> None:
        self._tree.choose(position)
        self.action_open(None)

    async def action_speedscope(self) -> None:
        await self.app.run_action("export('speedscope')")

    def content(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        focus = snapshot.focus
        if focus and not focus.row.is_probed:
            seen = _loading(focus, width)[1:]
            if seen:
                seen.append([])
            return seen + wrapped(f"No stage is timed at this level. {snapshot.how_to_see_more}", width, "muted")
        notes = framework_notes(focus, width) if focus else []
        if focus is None or not (
            focus.flow or focus.unexposed or any(focus.summary[each] for each in ("stages", "queues", "hot_lines"))
        ):
            return notes + wrapped(
                "No stage has been timed yet. In your own code, `with dltui.span(name):` makes one.", width, "muted"
            )
        lines = _stage_table(focus.summary["stages"], width)
        if focus.flow:
            lines = [*draw_flow(focus, width), [], *lines]
        if notes:
            lines = [*notes, [], *lines]
        if queues := focus.summary["queues"]:
            lines += [[], *table(_QUEUE_COLUMNS, [_queue_cells(queue) for queue in queues], width)]
        lines += _counters(focus, width) + storage_section(focus, width) + _loading(focus, width)
        if snapshot.mode == "run":
            lines += _wall_time(focus, width)
        return lines + _slowest(focus, width)


def _stage_table(stages: list[Mapping[str, Any]], width: int) -> list[Line]:
    if not stages:
        return []
    rows = [
        [
            stage["name"],
            units.percent(stage["share"]),
            milliseconds(stage["mean_ms"]),
            milliseconds(stage["p99_ms"]),
            milliseconds(stage["cpu_ms"]),
            units.ABSENT if stage["busy_threads"] is None else f"{stage['busy_threads']:.2f}",
            units.number(stage["calls"]),
            Span(units.number(stage["failures"] or None), "bad" if stage["failures"] else "muted"),
        ]
        for stage in stages
    ]
    room = min(40, width // 4)
    if width < 90:
        room = width // 10
    header, *lines = table(_STAGE_COLUMNS, rows, width - room - 2)
    gauges = (charts.gauge(stage["share"], room, "accent") for stage in stages)
    return [header, *([*line, Span("  "), *bar] for line, bar in zip(lines, gauges, strict=True))]


def _queue_cells(queue: Mapping[str, Any]) -> list[str]:
    shares = [units.percent(queue[name]) for name in ("mean_fill", "occupancy_rate")]
    times = [milliseconds(queue[name]) for name in ("put_ms", "get_ms")]
    return [queue["name"], units.number(queue["capacity"]), *shares, units.number(queue["qps"]), *times]


def _counters(focus: Focus, width: int) -> list[Line]:
    summary = focus.summary
    groups = [
        {
            "wait": milliseconds(summary["latency_ms"]["mean"]),
            "step": milliseconds(summary["between_calls_ms"]),
            "setup": units.seconds(summary["setup_s"]),
            "first sample": units.seconds(summary["first_sample_s"]),
            "epoch": units.seconds(summary["epoch_s"]),
            "epoch start": units.seconds(summary["epoch_start_s"]),
        },
        {
            "a frame on disk": units.size(summary["stored_bytes_per_frame"]),
            "PSNR, dB": units.number(summary["psnr_db"]),
            "decoded per frame delivered": units.number(summary["decoded_per_frame"]),
            "fetched": units.size(summary["bytes_fetched"]),
        },
    ]
    lines = (
        joined((figure(*each) for each in group.items() if each[1] != units.ABSENT), width, "   ") for group in groups
    )
    return [[], *filter(None, lines)]


def storage_section(focus: Focus, width: int) -> list[Line]:
    if not (storage := focus.summary["storage"]):
        return []
    figures = {
        "read": units.megabytes_per_s(storage["bytes_per_s"]),
        "reads/s": units.number(storage["reads_per_s"]),
        "a read": milliseconds(storage["read_ms"]),
        "from the page cache": units.percent(storage["cached_share"]),
    }
    rows = [
        joined((figure(*each) for each in figures.items() if each[1] != units.ABSENT), width, "   "),
        fit([Span("from ", "muted"), safe(", ".join(storage["places"]))], width),
    ]
    if storage["limit"]:
        rows += wrapped(f"The limit is {storage['limit']}: {storage['evidence']}.", width, "warn")
    return _section("Storage", rows)


def _share_rows(parts: list[tuple[str, float, str]], width: int) -> list[Line]:
    shown = [each for each in parts if each[1] >= _LEAST_SHOWN]
    names = min(max((len(name) for name, *_ in shown), default=0), width // 3)
    return [
        fit([Span(f"{units.percent(share):>8}  ", "cpu"), *fit([safe(name)], names), safe(f"  {note}", "muted")], width)
        for name, share, note in shown
    ]


def _loading(focus: Focus, width: int) -> list[Line]:
    parts = focus.summary["loading"]
    if not any(part["line"] or part["name"] != part["stage"] for part in parts):
        return []
    rows = []
    for part in parts:
        notes = [part["code"]]
        if part["line"] != part["name"]:
            notes.insert(0, part["line"])
        rows.append((part["name"], part["share"], "  ".join(filter(None, notes))))
    return heading("Inside the loading") + _share_rows(rows, width)


def _section(title: str, rows: list[Line]) -> list[Line]:
    if not rows:
        return []
    return heading(title) + rows


def _wall_time(focus: Focus, width: int) -> list[Line]:
    rows = _share_rows([(each["name"], each["share"], "") for each in focus.summary["time_shares"]], width)
    return _section("The job's time", rows)


def _slowest(focus: Focus, width: int) -> list[Line]:
    rows: list[Line] = []
    for sample in focus.slowest[:5]:
        place = safe(f"  index {sample.index}  ")
        path = shorten(safe(sample.path or "").text, width - 8 - len(place.text), keep_end=True)
        rows.append([Span(f"{units.duration(sample.ns):>8}", "latency"), place, Span(path, "muted")])
    return _section("Slowest samples", rows)
