"""The third tab: what each process and each rank does, over time and now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.ranks import latest_of_each_lane
from dltui.model import units
from dltui.model.lanes import CELL_S
from dltui.protocol.events import CONSUMER
from dltui.session.lanes import Lane
from dltui.ui.canvas import Tab
from dltui.ui.drawing import charts, lanes
from dltui.ui.drawing.lines import Line, Span, heading, safe, wrapped
from dltui.ui.drawing.tables import Column, table
from dltui.ui.palette import Palette
from dltui.ui.snapshot import Focus, Snapshot
from dltui.ui.tab_data import Subject, TabData
from dltui.ui.tabs.flow import framework_notes
from dltui.ui.tabs.listings import loader_table

_COLUMNS = (
    Column("process", text=True),
    Column("pid", 7),
    Column("state", text=True),
    Column("batches", 1),
    Column("CPU"),
    Column("private", 2),
    Column("threads", 4),
    Column("cpus", 6),
    Column("files", 5),
    Column("read", 3),
)
_IN_USE_S = 4
_STATE_ROLES = {"running": "good", "on disk": "warn", "blocked": "warn", "stopped": "bad", "dead": "bad"}


def _cells(process: Mapping[str, Any]) -> list[str | Span]:
    def amount(name: str) -> float | None:
        value = process.get(name)
        return None if isinstance(value, str) else value

    state = process.get("state", units.ABSENT)
    return [
        str(process.get("name")),
        Span(str(amount("pid")), "muted"),
        safe(state, _STATE_ROLES.get(state, "muted")),
        units.number(amount("batches")),
        Span(units.percent(amount("cpu")), "cpu"),
        Span(units.size(amount("private")), "memory"),
        units.number(amount("threads")),
        str(process.get("affinity", units.ABSENT)),
        units.number(amount("files")),
        units.size(amount("read")),
    ]


def process_table(processes: Sequence[Mapping[str, Any]], width: int) -> list[Line]:
    return table(_COLUMNS, [_cells(process) for process in processes], width)


def _window(focus: Focus, width: int) -> lanes.Window:
    rate, workers = focus.row.figures.batches_per_s, max(1, len(focus.lanes) - 1)
    return lanes.Window.fitting(width, workers / rate if rate else None)


def _is_in_use(snapshot: Snapshot, focus: Focus) -> bool:
    latest = max((lane.end for lane in focus.lanes.values()), default=None)
    return latest is None or snapshot.t - latest * CELL_S < _IN_USE_S


def timeline(snapshot: Snapshot, width: int, room: int, palette: Palette) -> list[Line]:
    focus = snapshot.focus
    if not (focus and focus.lanes):
        return []
    gone = {each["name"]: each["state"] for each in focus.processes[1:] if each.get("state") in ("ended", "dead")}
    return lanes.timeline(focus.lanes, gone, _window(focus, width), room, _is_in_use(snapshot, focus), palette)


def _why_lanes_are_missing(snapshot: Snapshot, focus: Focus) -> str:
    if not focus.row.is_probed:
        return f"A timeline needs the inside level. {snapshot.how_to_see_more}"
    if not focus.lanes:
        if snapshot.running:
            return "No timeline yet."
        return "This session has no timeline."
    has_older_workers = snapshot.attached and len(focus.lanes) == 1 and focus.row.knobs.get("workers")
    if has_older_workers:
        return "Workers that started before dltui went inside have no lane."
    return ""


def _rank_lanes(subject: Subject) -> tuple[lanes.RankLane, ...]:
    """The consumer's lane on each rank that has this loader."""
    loader = subject.entry.trial.loader
    ranks = [each for each in latest_of_each_lane(subject.job.entries) if each.trial.loader == loader]
    if len(ranks) < 2:
        return ()
    ranks.sort(key=lambda each: each.trial.rank)
    consumers = [each.node.lanes.get(each.trial.loader_key, {}).get(CONSUMER) for each in ranks]
    by_machine = defaultdict[int, list[Lane]](list)
    for each, lane in zip(ranks, consumers, strict=True):
        if lane:
            by_machine[id(each.node)].append(lane)
    ends = {machine: lanes.common_end(own) for machine, own in by_machine.items()}
    return tuple(
        lanes.RankLane(each.trial.rank, each.number, each.trial.recent().wait_share, lane, ends.get(id(each.node), 0))
        for each, lane in zip(ranks, consumers, strict=True)
    )


_RANK_LANES = TabData[tuple[lanes.RankLane, ...]](_rank_lanes, empty=(), is_live=True)


class Workers(Tab):
    KEY = 3
    TITLE = "Workers"
    ABOUT = "What each process and each rank does, over time and now"
    DATA = _RANK_LANES

    def content(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        focus = snapshot.focus
        if focus is None:
            return [[Span("No process has been seen yet.", "muted")]]
        lines: list[Line] = []
        if rank_lanes := _RANK_LANES.of(snapshot):
            ranks = lanes.heat_map(rank_lanes, _window(focus, width), max(10, height // 2), _is_in_use(snapshot, focus))
            lines = [*heading(f"All {len(rank_lanes):,} ranks")[1:], *ranks, *heading(f"Rank {focus.row.rank}")]
        below: list[Line] = []
        if notes := framework_notes(focus, width):
            below += [[], *notes]
        if focus.processes:
            below += [[], *process_table(focus.processes, width)]
        if focus.processes and snapshot.mode == "run" and snapshot.running:
            below.append([safe(f"The training runs as pid {focus.processes[0].get('pid')}.", "muted")])
        if snapshot.system.get("shm_size"):
            used, size = snapshot.system["shm_used"], snapshot.system["shm_size"]
            gauge = charts.gauge(used / size, min(30, width // 3), "memory")
            below += [[], [Span("/dev/shm ", "muted"), *gauge, Span(f" {units.size(used)} of {units.size(size)}")]]
        if len(snapshot.loaders) > 1:
            below += [[], *loader_table(snapshot, width)]
        lines += timeline(snapshot, width, height - len(lines) - len(below), self.dashboard.palette)
        return lines + wrapped(_why_lanes_are_missing(snapshot, focus), width, "muted") + below
