"""A pipeline drawn as it flows: stage, queue, stage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.analysis.stages import are_mostly_idle, bottleneck
from dltui.model import units
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, figure, fit, joined, safe, wrapped
from dltui.ui.snapshot import Focus

_CONSUMER = "consumer"
_BOTTLENECK = "◂ bottleneck  "


def milliseconds(ms: float | None) -> str:
    if ms is None:
        return units.ABSENT
    return units.duration(ms * 1e6)


def _figures(width: int, **values: str) -> Line:
    return joined((figure(name, value, "text") for name, value in values.items() if value != units.ABSENT), width)


def framework_notes(focus: Focus, width: int) -> list[Line]:
    """The loader's settings in its framework's words, and what the framework does not tell."""
    settings = "  ".join(f"{name}={value}" for name, value in focus.own_settings.items())
    return wrapped(settings, width, "text") + wrapped(focus.unexposed, width, "muted")


def draw_flow(focus: Focus, width: int) -> list[Line]:
    stages = {stage["name"]: stage for stage in focus.summary["stages"]}
    queues = {queue["name"]: queue for queue in focus.summary["queues"]}
    busy = {name: stage["busy_threads"] for name, stage in stages.items()}
    limiting = bottleneck(focus.flow, busy, focus.row.figures.wait_share)
    if not limiting and focus.row.estimate:
        limiting = _CONSUMER
    elif focus.unexposed and are_mostly_idle(focus.flow, busy):
        limiting = None
    widest_name = width // 3 if width > 110 else width // 5
    names = min(max(len(_CONSUMER), *map(len, focus.flow)), widest_name)
    gauge = min(24, width // 7)
    rest = width - names - gauge - 17

    def stage_line(name: str, share: float | None, amount: str, figures: Line) -> Line:
        role = "accent"
        if name == limiting:
            role = "good" if name == _CONSUMER else "warn"
            figures = [Span(_BOTTLENECK, f"{role} bold"), *figures]
        bar = [Span(" " * gauge)]
        if share is not None:
            bar = charts.gauge(share, gauge, role)
        head = [*fit([Span("◆ ", role), safe(name, f"{role} bold")], names + 2), Span(" ")]
        return [*head, *bar, Span(f" {amount:<12} "), *figures]

    def queue_line(queue: Mapping[str, Any]) -> Line:
        level = focus.levels[queue["name"]]
        amount = f"{level.level:.1f} of {level.capacity:,.0f}"
        times = {side: milliseconds(queue[f"{side}_ms"]) for side in ("put", "get")}
        figures = _figures(rest - 8, occupied=units.percent(queue["occupancy_rate"]), **times)
        if queue["qps"] is not None:
            figures = [Span(f"{units.number(queue['qps'])}/s  ", "muted"), *figures]
        bar = charts.gauge(level.level / (level.capacity or 1), gauge, "queue")
        return [*fit([Span("↓ queue", "muted")], names + 3), *bar, Span(f" {amount:<12} ", "muted"), *figures]

    lines = []
    for name, threads in focus.flow.items():
        stage = stages.get(name)
        if stage and stage["busy_threads"] is not None:
            room = rest
            if name == limiting:
                room -= len(_BOTTLENECK)
            failed = units.number(stage["failures"] or None)
            figures = _figures(
                room, failed=failed, mean=milliseconds(stage["mean_ms"]), p99=milliseconds(stage["p99_ms"])
            )
            lines.append(
                stage_line(name, stage["busy_threads"] / threads, f"{stage['busy_threads']:.1f} of {threads}", figures)
            )
        else:
            lines.append(stage_line(name, None, "", []))
        if queue := queues.get(f"{name}_queue"):
            lines.append(queue_line(queue))
    waited = focus.row.figures.wait_share
    stepping = None
    if waited is not None:
        stepping = 1 - waited
    lines.append(stage_line(_CONSUMER, stepping, f"waits {units.percent(waited)}", []))
    return [[Span("Busy threads of each stage, and the items in each queue", "muted")], *lines]
