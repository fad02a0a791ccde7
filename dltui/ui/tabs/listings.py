"""The tables of trials and of loaders, which more than one tab shows."""

from __future__ import annotations

from collections.abc import Sequence

from dltui.analysis.sweep_ranking import varying_knobs
from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.ui.drawing.lines import Line, Span, safe
from dltui.ui.drawing.tables import Column, table
from dltui.ui.snapshot import Snapshot, TrialRow
from dltui.ui.tabs.panels import certainty, gain, state_span


def _rate(row: TrialRow, is_a_job: bool) -> Span:
    """A job that fails in the end, as torchrun does at Ctrl-C, was still measured until then."""
    if row.status == "failed" and not (is_a_job and row.estimate):
        return Span("failed", "bad bold")
    return Span(units.number(row.estimate.value if row.estimate else None), "throughput bold")


def trial_table(snapshot: Snapshot, rows: Sequence[TrialRow], width: int) -> list[Line]:
    trials = snapshot.trials
    shown = varying_knobs(row.knobs for row in trials)
    ranks = len({row.rank for row in snapshot.loaders}) > 1
    robots = any(row.kind == "lerobot" for row in trials)

    def settings(row: TrialRow) -> str:
        """What changed comes first, as the rest may not fit."""
        before = trials[row.baseline - 1] if row.baseline else row
        names = [name for name in shown or [*row.given] or [*row.knobs][:2] if name in row.knobs]
        names.sort(key=lambda name: before.knobs.get(name) == row.knobs[name])
        is_new = before.source != row.source or (before is row and trials[-1].source != row.source)
        whose = (
            f"rank {row.rank} " * ranks + row.loader.partition(" (")[0]
            if snapshot.mode == "run"
            else row.source * is_new
        )
        return f"{whose} {show_settings({name: row.knobs[name] for name in names})}".strip()

    has_rows_from_outside = not all(row.is_probed for row in rows)
    columns = [
        Column("#"),
        Column("settings", text=True, least=max(20, width // (2 if snapshot.mode == "run" else 3))),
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
            _rate(row, snapshot.mode == "run"),
            units.number(row.batches_per_s) * has_rows_from_outside,
            units.number(row.tokens_per_s),
            units.percent(row.padding_share),
            units.number(row.bytes_per_s and row.bytes_per_s / 1e6),
            certainty(row),
            gain(row),
            row.promise or "",
            units.duration(row.p50_ns),
            units.duration(row.p99_ns),
            units.percent(row.wait_share),
            units.ABSENT if row.cpu_cores is None else f"{row.cpu_cores:.1f}",
            units.size(row.memory),
            units.seconds(row.first_sample_s),
            units.ABSENT if row.order_correlation is None else f"{row.order_correlation:+.2f}",
            units.clock(row.seconds),
        ]
        for row in rows
    ]
    return table(columns, cells, width)


def loader_table(snapshot: Snapshot, width: int, most: int | None = None) -> list[Line]:
    """Where not all fit, the slowest and the one in focus come first."""
    focused = snapshot.focus.row.loader_key if snapshot.focus else None
    rows = list(snapshot.loaders)
    if most is not None and len(rows) > most:
        rows = sorted(
            rows, key=lambda row: (row.loader_key not in snapshot.slowest_loaders, row.loader_key != focused)
        )[:most]
    ranks = len({row.rank for row in snapshot.loaders}) > 1
    is_probed = any(row.is_probed for row in rows)
    columns = [
        Column("rank", 0 if ranks else 1),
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
            str(row.rank) * ranks,
            safe(
                f"▲ slowest {row.loader}" if row.loader_key in snapshot.slowest_loaders else row.loader,
                "warn bold"
                if row.loader_key in snapshot.slowest_loaders
                else "accent bold"
                if row.loader_key == focused
                else "text",
            ),
            _rate(row, snapshot.mode == "run"),
            "" if row.is_probed else units.number(row.batches_per_s),
            state_span(row.state),
            units.percent(row.wait_share),
            units.duration(row.p50_ns),
            units.duration(row.p99_ns),
            units.ABSENT if row.cpu_cores is None else f"{row.cpu_cores:.1f}",
            units.size(row.memory),
        ]
        for row in rows
    ]
    header, *lines = table(columns, cells, width)
    clickable = (
        [span._replace(action=f"app.show_loader({row.number})") for span in line]
        for row, line in zip(rows, lines, strict=True)
    )
    return [header, *clickable]
