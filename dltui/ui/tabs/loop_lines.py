"""The overview of a job in which no loader is known: its loop, line by line."""

from __future__ import annotations

from dltui.model import units
from dltui.protocol.loop_lines import LoopLine, SeenLoop
from dltui.report.loop_lines import doing_words, how_to_measure, loading_line
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, box, fit, safe, wrapped
from dltui.ui.snapshot import Snapshot
from dltui.ui.tabs import panels

_WIDEST_PLACE = 24
_LEAST_WITH_MACHINE = 20
_MACHINE_HEIGHT = 5


def _lines(loop: SeenLoop, width: int, height: int) -> list[Line]:
    loading = loading_line(loop)
    has_inner = bool(loading and loading["busiest"])
    shown: list[LoopLine] = loop["lines"][: max(1, height - has_inner)]
    if loading and loading not in shown:
        shown[-1] = loading
    places = min(max(len(each["line"]) for each in shown), _WIDEST_PLACE) + 2
    doings = max(len(doing_words(each)) for each in shown) + 2
    gauge, rows = width // 10, []
    for each in shown:
        share, role = each["stacks"] / loop["stacks"], "warn" if each["loading_stacks"] else "accent"
        row = [*charts.gauge(share, gauge, role), Span(f"{units.percent(share):>5}  ", "text bold")]
        row += [*fit([safe(each["line"], "cpu")], places), *fit([Span(doing_words(each), role)], doings)]
        rows.append([*row, safe(each["code"])])
        if each is loading and has_inner:
            inner = [safe(f"└ {each['busiest']}", "cpu"), safe(f"  {each['busiest_code']}", "muted")]
            rows.append([Span(" " * (gauge + 7)), *inner])
    return rows


def page(snapshot: Snapshot, loop: SeenLoop, width: int, height: int) -> list[Line]:
    sentence, code = how_to_measure(loop)
    advice = [*wrapped(sentence, width - 4, "muted"), *wrapped(code, width - 4, "accent")][: height // 2 - 2]
    below = box("To see more", advice, width, len(advice) + 2)
    if snapshot.focus and height >= _LEAST_WITH_MACHINE:
        below += panels.machine(snapshot, width, _MACHINE_HEIGHT)
    room = height - len(below)
    note = units.plural(loop["stacks"], "stack")
    return box("Where the loop's time goes", _lines(loop, width - 4, room - 2), width, room, note) + below
