"""A pipeline drawn as it flows: stage, queue, stage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.analysis.stages import bottleneck
from dltui.model import units
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, figure, fit, joined, safe
from dltui.ui.snapshot import Focus

_CONSUMER = "consumer"


def milliseconds(ms: float | None) -> str:
    return units.duration(None if ms is None else ms * 1e6)


def _figures(width: int, **values: str) -> Line:
    return joined((figure(name, value, "text") for name, value in values.items() if value != units.ABSENT), width)


def draw_flow(focus: Focus, width: int) -> list[Line]:
    stages, queues = ({each["name"]: each for each in focus.summary[part]} for part in ("stages", "queues"))
    busy = {name: stage["busy_threads"] for name, stage in stages.items()}
    limiting = bottleneck(focus.flow, busy, focus.row.wait_share) or (_CONSUMER if focus.row.estimate else None)
    names, gauge = (
        min(max(len(_CONSUMER), *map(len, focus.flow)), width // (3 if width > 110 else 5)),
        min(24, width // 7),
    )
    rest = width - names - gauge - 17

    def stage_line(name: str, share: float | None, amount: str, figures: Line) -> Line:
        role = "accent" if name != limiting else "good" if name == _CONSUMER else "warn"
        mark = [Span("◂ bottleneck  ", f"{role} bold")] if name == limiting else []
        bar = charts.gauge(share, gauge, role) if share is not None else [Span(" " * gauge)]
        head = [*fit([Span("◆ ", role), safe(name, f"{role} bold")], names + 2), Span(" ")]
        return [*head, *bar, Span(f" {amount:<12} "), *mark, *figures]

    def queue_line(queue: Mapping[str, Any]) -> Line:
        level = focus.levels[queue["name"]]
        amount = f"{level.level:.1f} of {level.capacity:,.0f}"
        times = {side: milliseconds(queue[f"{side}_ms"]) for side in ("put", "get")}
        rate = [] if queue["qps"] is None else [Span(f"{units.number(queue['qps'])}/s  ", "muted")]
        figures = _figures(rest - 8, occupied=units.percent(queue["occupancy_rate"]), **times)
        bar = charts.gauge(level.level / (level.capacity or 1), gauge, "queue")
        return [*fit([Span("↓ queue", "muted")], names + 3), *bar, Span(f" {amount:<12} ", "muted"), *rate, *figures]

    lines = []
    for name, threads in focus.flow.items():
        stage = stages.get(name)
        if stage and stage["busy_threads"] is not None:
            room = rest - 14 * (name == limiting)
            failed = units.number(stage["failures"] or None)
            figures = _figures(
                room, failed=failed, mean=milliseconds(stage["mean_ms"]), p99=milliseconds(stage["p99_ms"])
            )
            lines.append(
                stage_line(name, stage["busy_threads"] / threads, f"{stage['busy_threads']:.1f} of {threads}", figures)
            )
        else:
            lines.append(stage_line(name, None, "", []))
        lines += [queue_line(queues[f"{name}_queue"])] if f"{name}_queue" in queues else []
    waited = focus.row.wait_share
    lines.append(stage_line(_CONSUMER, None if waited is None else 1 - waited, f"waits {units.percent(waited)}", []))
    return [[Span("Busy threads of each stage, and the items in each queue", "muted")], *lines]
