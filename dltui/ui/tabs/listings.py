"""The tables of trials and of loaders, which more than one tab shows."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.analysis.sweep_ranking import varying_knobs
from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.model.loader_names import LoaderName
from dltui.ui.drawing.lines import Line, Span, clickable, safe
from dltui.ui.drawing.tables import Column, table
from dltui.ui.snapshot import Snapshot, TrialRow
from dltui.ui.tabs.panels import certainty, gain, state_span


def _rate(row: TrialRow, is_a_job: bool) -> Span:
    """A job that fails in the end, as torchrun does at Ctrl-C, was still measured until then."""
    if row.status == "failed" and not (is_a_job and row.estimate):
        return Span("failed", "bad bold")
    if row.estimate is None:
        return Span(units.ABSENT, "throughput bold")
    return Span(units.number(row.estimate.value), "throughput bold")


def _cores(row: TrialRow) -> str:
    if row.figures.cpu_cores is None:
        return units.ABSENT
    return f"{row.figures.cpu_cores:.1f}"


def _whose(snapshot: Snapshot, row: TrialRow, before: TrialRow) -> str:
    """Names a job's loader, or a source that is not the obvious one."""
    if snapshot.mode == "run":
        loader = LoaderName.parse(row.loader).label
        if snapshot.ranks > 1:
            return f"rank {row.rank} {loader}"
        return loader
    if before.source != row.source or (before is row and snapshot.trials[-1].source != row.source):
        return row.source
    return ""


def trial_table(snapshot: Snapshot, rows: Sequence[TrialRow], width: int) -> list[Line]:
    trials, is_a_job = snapshot.trials, snapshot.mode == "run"
    varying = varying_knobs(row.knobs for row in trials)
    robots = any(row.kind == "lerobot" for row in trials)

    def settings(row: TrialRow) -> str:
        """What changed comes first, as the rest may not fit."""
        before = trials[row.baseline - 1] if row.baseline else row
        wanted = varying or list(row.given) or list(row.knobs)[:2]
        names = [name for name in wanted if name in row.knobs]
        names.sort(key=lambda name: before.knobs.get(name) == row.knobs[name])
        return f"{_whose(snapshot, row, before)} {show_settings({name: row.knobs[name] for name in names})}".strip()

    has_rows_from_outside = not all(row.is_probed for row in rows)
    settings_width = width // 2 if is_a_job else width // 3
    columns = [
        Column("#"),
        Column("settings", text=True, least=max(20, settings_width)),
        Column("samples/s", 0 if any(row.is_probed for row in rows) else 1),
        Column("batches/s", 1),
        Column("tokens/s", 1),
        Column("padding", 4),
        Column("MB/s", 10),
        Column("spread", 7),
        Column("gain", 1),
        Column("promise", 3),
        Column("p50", 5),
        Column("p99", 6),
        Column("wait", 9),
        Column("cores", 8),
        Column("memory", 2),
        Column("first", 3 if robots else 11),
        Column("order r", 3 if robots else 12),
        Column("time", 10),
    ]
    cells: list[list[str | Span]] = [
        [
            Span(str(row.number), "muted"),
            settings(row),
            _rate(row, is_a_job),
            row.cells["batches/s"] if has_rows_from_outside else "",
            row.cells["tokens/s"],
            row.cells["padding"],
            row.cells["MB/s"],
            certainty(row),
            gain(row),
            row.promise or "",
            row.cells["p50"],
            row.cells["p99"],
            row.cells["wait"],
            _cores(row),
            row.cells["memory"],
            row.cells["first"],
            row.cells["order r"],
            row.cells["time"],
        ]
        for row in rows
    ]
    return table(columns, cells, width)


def _loader_name(snapshot: Snapshot, row: TrialRow, focused: str | None) -> Span:
    if row.is_lost:
        return safe(f"✗ lost {row.loader}", "bad bold")
    if row.loader_key in snapshot.slowest_loaders:
        return safe(f"▲ slowest {row.loader}", "warn bold")
    if row.loader_key == focused:
        return safe(row.loader, "accent bold")
    return safe(row.loader)


def loader_table(snapshot: Snapshot, width: int, most: int | None = None) -> list[Line]:
    """A row for each rank and loader. If not all fit, the slowest, the one in focus and the lost come first."""
    focused = snapshot.focus.row.loader_key if snapshot.focus else None
    rows = list(snapshot.loaders)
    if most is not None and len(rows) > most:
        slowest = snapshot.slowest_loaders
        rows.sort(key=lambda row: (row.loader_key not in slowest, row.loader_key != focused, not row.is_lost))
        rows = rows[:most]
    has_ranks, has_hosts = snapshot.ranks > 1, snapshot.has_several_hosts
    is_probed = any(row.is_probed for row in rows)
    columns = [
        Column("rank", 0 if has_ranks else 1),
        Column("node", 1, text=True),
        Column("loader", 0 if is_probed else 7, text=True),
        Column("samples/s", 2),
        Column("batches/s", 2),
        Column("state", 1, text=True),
        Column("wait", 0 if is_probed else 3),
        Column("p50", 3),
        Column("p99", 4),
        Column("cores", 5),
        Column("memory", 6),
    ]
    cells: list[list[str | Span]] = [
        [
            str(row.rank) if has_ranks else "",
            safe(row.host) if has_hosts else "",
            _loader_name(snapshot, row, focused),
            _rate(row, snapshot.mode == "run"),
            "" if row.is_probed else row.cells["batches/s"],
            Span("held up", "muted") if row.is_held_up else state_span(row.state),
            row.cells["wait"],
            row.cells["p50"],
            row.cells["p99"],
            _cores(row),
            row.cells["memory"],
        ]
        for row in rows
    ]
    header, *lines = table(columns, cells, width)
    lines = [clickable(line, f"app.show_loader({row.number})") for row, line in zip(rows, lines, strict=True)]
    return [header, *lines]
