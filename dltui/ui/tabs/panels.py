"""The overview's panels. Each fills the size that it is given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from dltui.analysis.attribution import AFTER_LOADING
from dltui.analysis.starvation import WORDS
from dltui.model import units
from dltui.ui.drawing import axis, charts
from dltui.ui.drawing.lines import (
    Line,
    Span,
    box,
    clickable,
    figure,
    first_fitting,
    fit,
    joined,
    joined_words,
    safe,
    spread,
    width_of,
    with_top_note,
    wrapped,
)
from dltui.ui.snapshot import Focus, Snapshot, Total, TrialRow

Panel = Callable[[Snapshot, int, int], list[Line]]
Meter = tuple[str, str, Callable[[int], Line]]
"""A label, a figure, and what draws a small chart of a given width."""
STATE_ROLES = {"starved": "warn bold", "keeping_up": "good bold"}
_WIDE_MARGIN = 0.2
_SETTLED_S = 60
_NOTABLE = 0.05
_ROOM_FOR_STEPS = 5
_ROOM_FOR_LINES = 56
_GAUGE_BESIDE_LINES = 12
_GAIN_ROLES = {"faster": "good bold", "slower": "bad bold", "unclear": "muted"}


def timeline(snapshot: Snapshot) -> charts.Timeline:
    # Incidents are timed from the first machine's start, and charts from their own machine's.
    later_s = snapshot.moments.started - snapshot.run.moments.started
    spans = [
        (each.start_s - later_s, math.inf if each is snapshot.incident_now else each.end_s - later_s)
        for each in snapshot.incidents
    ]
    return charts.Timeline(
        snapshot.t, snapshot.window_s, snapshot.marks, spans, snapshot.dataset_since, snapshot.moments
    )


def _over_time(boxed: list[Line], snapshot: Snapshot, chart: list[Line], *, counts_steps: bool = False) -> list[Line]:
    """Makes the box's lower edge the time axis of its chart, if it has one."""
    if not chart:
        return boxed
    return [*boxed[:-1], axis.edge(timeline(snapshot), width_of(boxed[-1]), counts_steps)]


def _step_rows(snapshot: Snapshot, width: int, chart_height: int) -> list[Line]:
    """The row of steps, where the chart can spare one."""
    if chart_height >= _ROOM_FOR_STEPS and (row := axis.step_row(timeline(snapshot), width)):
        return [row]
    return []


def _latest(snapshot: Snapshot, name: str) -> float | None:
    points = snapshot.series.get(name)
    if not points:
        return None
    return points[-1][-1]


def certainty(row: TrialRow) -> Span:
    """A wide margin says only that the figure cannot be trusted yet, so a word says that instead."""
    if row.estimate is None:
        return Span(units.margin(None), "muted")
    margin = row.estimate.margin
    if margin is not None and margin < _WIDE_MARGIN:
        return Span(units.margin(margin), "muted")
    if row.status == "measuring" and row.figures.seconds < _SETTLED_S:
        return Span("settling", "muted")
    return Span("rough", "muted")


def gain(row: TrialRow) -> Span:
    if row.gain is None:
        return Span("")
    margin = None
    if row.gain.margin and row.gain.margin < _WIDE_MARGIN:
        margin = row.gain.margin
        if row.gain.value < 3:  # Such a gain is shown in percent, so its margin is in points of that.
            margin *= row.gain.value
    return Span(f"{units.change(row.gain.value)} {units.margin(margin)}".rstrip(), _GAIN_ROLES[row.gain.verdict])


def _batch_rate(row: TrialRow, is_stalled: bool) -> Line:
    rate = row.cells["batches/s"]
    if is_stalled:
        line = [Span("stalled", "bad bold")]
        if row.figures.batches_per_s:
            line.append(Span(f"  was {rate} batches/s", "muted"))
        return line
    if row.figures.batches_per_s is not None:
        return [Span(rate, "throughput bold"), Span(" batches/s")]
    if row.knobs.get("workers"):
        return [Span("no batch counted yet", "muted")]
    return [Span("no workers, so no count", "muted")]


def state_span(state: str | None) -> Span:
    return Span(WORDS.get(state or "", ""), STATE_ROLES.get(state or "", "muted"))


def feeding(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    """Stands in place of the latency where no probe times the calls."""
    focus = snapshot.focus
    if focus is None:
        return box("Data supply", [], width, height)
    state = state_span(focus.row.state)
    body: list[Line]
    if focus.is_stalled:
        body = [[Span("no batch comes", "bad bold")]]
    elif focus.wait_share is None:
        body = [[state], []]
    else:
        waits = Span(f"  waits {units.percent(focus.wait_share)} of the time")
        body = [[state, waits], charts.gauge(focus.wait_share, width - 4, "warn")]
    body.append(figure("workers", units.number(focus.row.knobs.get("workers"))))
    return box("Data supply", body, width, height)


def reach(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    lines = wrapped(snapshot.how_to_see_more, width - 4, "muted")
    return box("To see more", [clickable(line, "app.go_inside") for line in lines], width, height)


def _amounts(row: TrialRow, total: Total | None, width: int) -> Line:
    """What the samples come to, in tokens and in bytes."""
    parts: list[Line] = []
    rates = total or row.figures
    if rates.tokens_per_s:
        parts.append([Span(units.number(rates.tokens_per_s), "throughput bold"), Span(" tokens/s")])
        parts.append([Span(f"{row.cells['padding']} padding", "muted")])
    if rates.bytes_per_s:
        parts.append([Span(units.megabytes_per_s(rates.bytes_per_s), "muted")])
    return joined(parts, width, " · ")


class _Headline(NamedTuple):
    line: Line
    note: str = ""
    """What found no room in the line, for the box's upper edge."""


def _rate_headline(focus: Focus | None, total: Total | None, width: int) -> _Headline:
    if focus and not focus.row.is_probed:
        return _Headline(_batch_rate(focus.row, focus.is_stalled))
    if focus is None or focus.row.estimate is None:
        return _Headline([Span("no samples measured yet", "muted")])
    row = focus.row
    number = units.number(total.samples_per_s if total else focus.row.estimate.value)
    if focus.is_stalled:
        return _Headline([Span("stalled", "bad bold"), Span(f"  was {number} samples/s", "muted")])
    rate = [Span(number, "throughput bold"), Span(" samples/s ")]
    whole = [*rate, certainty(row)]
    if not row.gain:
        return _Headline(whole)
    right, note = [gain(row), Span(f" on trial {row.baseline}", "muted")], ""
    if width_of(whole + right) + 2 > width:
        right, note = [gain(row)], f"against trial {row.baseline}"
    left = first_fitting(width - width_of(right) - 2, whole, rate, [rate[0], Span("/s")])
    return _Headline(spread(left, right, width), note)


def _throughput_title(total: Total | None) -> str:
    if total is None:
        return "Throughput"
    if total.ranks < total.world_size:
        return f"Throughput, {total.ranks:,} of {total.world_size:,} ranks"
    if total.ranks == 2:
        return "Throughput, both ranks"
    return f"Throughput, all {total.ranks:,} ranks"


def throughput(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    focus, inner = snapshot.focus, width - 4
    headline, note = _rate_headline(focus, snapshot.total, inner)
    body = [headline]
    if focus and height > 4 and (amounts := _amounts(focus.row, snapshot.total, inner)):
        together = [*headline, Span(" · ", "muted"), *amounts]
        body = [together] if width_of(together) <= inner else [headline, amounts]
    series = "throughput"
    if focus and not focus.row.is_probed:
        series = "batches"
    steps = _step_rows(snapshot, inner, height - 2 - len(body))
    size = inner, height - 2 - len(body) - len(steps)
    roles = ("throughput", "throughput soft")
    chart = charts.time_chart(snapshot.series.get(series, ()), timeline(snapshot), size, roles)
    if chart:
        body += chart + steps
    notes = [note, note.replace("against", "on")]
    if focus and snapshot.total and not snapshot.total.is_charted:
        notes = [f"chart of rank {focus.row.rank}", "1 charted"]
    boxed = box(_throughput_title(snapshot.total), body, width, height)
    return _over_time(with_top_note(boxed, *notes), snapshot, chart)


def latency(snapshot: Snapshot, width: int, height: int, with_histogram: bool = True) -> list[Line]:
    focus, inner = snapshot.focus, width - 4
    headline: Line = []
    title = "Latency per call"
    if focus and focus.row.figures.p50_ns is not None:
        values = {"p50": focus.row.figures.p50_ns, "p99": focus.row.figures.p99_ns, "max": focus.row.figures.max_ns}
        parts = [figure(name, units.duration(ns), "latency bold") for name, ns in values.items()]
        tight = [[label, value._replace(text=value.text.replace(" ", ""))] for label, value in parts]
        headline = first_fitting(inner, joined(parts, 1000, "   "), joined(parts, 1000), joined(tight, 1000, " "))
        if width_of(headline) > inner:
            title, headline = "Latency p50 p99 max", joined((part[1:] for part in tight), inner)
    chart_height = height - 3
    histogram_row: list[Line] = []
    if with_histogram:
        chart_height -= 1
        if focus:
            histogram_row = charts.histogram(focus.buckets, inner, 1, "accent")
    steps = _step_rows(snapshot, inner, chart_height)
    chart_height -= len(steps)
    points = snapshot.series.get("latency", ())
    roles = ("latency", "latency soft", "muted soft")
    chart = charts.time_chart(points, timeline(snapshot), (inner, chart_height), roles, units.duration)
    note = ""
    if histogram_row:
        note = "histogram on top"
    elif chart:
        note = "p50 solid, p99 and max behind it"
    body = [headline, *histogram_row]
    if chart:
        body += chart + steps
    # Without a row for the steps, this edge counts them, and the throughput's beside it has the clock.
    boxed = with_top_note(box(title, body, width, height), note)
    return _over_time(boxed, snapshot, chart, counts_steps=not steps)


def histogram(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    buckets = snapshot.focus.buckets if snapshot.focus else ()
    rows = charts.histogram(buckets, width - 4, height - 2, "accent")
    note = ""
    if rows:
        note = units.plural(sum(count for _, count in buckets), "call")
    return box("Calls by latency", rows, width, height, note)


def _meters(rows: list[Meter], width: int) -> list[Line]:
    """Draws the meters in aligned columns."""
    labels = min(max((len(row[0]) for row in rows), default=0), width // 3)
    figures = max((len(row[1]) for row in rows), default=0)
    return [
        [*fit([safe(label, "muted")], labels), Span(f" {text:<{figures}} "), *draw(width - labels - figures - 2)]
        for label, text, draw in rows
    ]


def _spark(snapshot: Snapshot, name: str, top: float, role: str) -> Callable[[int], Line]:
    return lambda width: charts.sparkline(snapshot.series.get(name, ()), timeline(snapshot), width, top, role)


def _cpu_text(snapshot: Snapshot) -> str:
    used = _latest(snapshot, "cpu")
    if used is None or snapshot.focus is None:
        return units.ABSENT
    return f"{used:.1f} of {units.plural(snapshot.focus.cores, 'core')}"


def _memory_text(snapshot: Snapshot) -> str:
    used = _latest(snapshot, "memory")
    if used is None or snapshot.machine is None:
        return units.ABSENT
    amount, unit = units.size(used).split()
    total = units.size(snapshot.machine.memory)
    if total.endswith(unit):
        return f"{amount} of {total}"
    return f"{amount} {unit} of {total}"


def _gpu_rows(snapshot: Snapshot) -> list[Meter]:
    return [
        (
            f"GPU{gpu['index']}",
            f"{units.percent(gpu.get('utilisation'))} {units.size(gpu.get('memory_used'))}",
            _spark(snapshot, f"gpu/{gpu['index']}", 1, "good"),
        )
        for gpu in snapshot.system.get("gpus", ())
    ]


def _wait_share(snapshot: Snapshot) -> float | None:
    focus = snapshot.focus
    if focus is None:
        return None
    if focus.is_stalled and focus.row.is_probed:
        return 1
    return focus.wait_share


def _wait_meter(snapshot: Snapshot) -> Meter:
    waited = _wait_share(snapshot)
    text = units.percent(waited)
    if waited:
        text += " of the time"
    return "Wait", text, lambda width: charts.gauge(waited, width, "warn")


def machine(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    focus = snapshot.focus
    rows: list[Meter] = []
    if focus and snapshot.machine:
        rows.append(("CPU", _cpu_text(snapshot), _spark(snapshot, "cpu", focus.cores, "cpu")))
        rows.append(("Mem", _memory_text(snapshot), _spark(snapshot, "memory", snapshot.machine.memory, "memory")))
        if focus.row.is_probed:
            rows.append(_wait_meter(snapshot))
        rows += _gpu_rows(snapshot)
    return box("Machine", _meters(rows, width - 4), width, height)


def gpus(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    return box("GPU", _meters(_gpu_rows(snapshot), width - 4), width, height, "utilisation and memory")


def cpu(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    cores = snapshot.focus.cores if snapshot.focus else 1
    points, size = snapshot.series.get("cpu", ()), (width - 4, height - 3)
    chart = charts.time_chart(points, timeline(snapshot), size, ("cpu", "cpu soft"), top=lambda _: cores)
    parts = [[Span(_cpu_text(snapshot), "cpu bold")]]
    if (waited := _wait_share(snapshot)) is not None:
        parts.append(figure("wait", units.percent(waited)))
    return _over_time(box("CPU", [joined(parts, width - 4, "   "), *chart], width, height), snapshot, chart)


def memory(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    def top(most: float) -> float:
        return 2 ** math.ceil(math.log2(max(most, 1)))

    points, size = snapshot.series.get("memory", ()), (width - 4, height - 3)
    chart = charts.time_chart(points, timeline(snapshot), size, ("memory", "memory soft"), units.size, top)
    headline = [Span(units.size(_latest(snapshot, "memory")), "memory bold")]
    if snapshot.machine:
        headline.append(Span(f" of {units.size(snapshot.machine.memory)}", "muted"))
    return _over_time(box("Memory", [headline, *chart], width, height), snapshot, chart)


def queues(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    levels = dict(snapshot.focus.levels) if snapshot.focus else {}
    if len(levels) > height - 2:
        levels.pop("held", None)
    rows = [
        (name, f"{queue.level:,.0f} of {queue.capacity:,.0f}", _spark(snapshot, f"queue/{name}", 1, "queue"))
        for name, queue in levels.items()
    ]
    body = _meters(rows[-(height - 2) :], width - 4)
    each = (height - 2) // max(1, len(rows)) - 1
    if each >= 2:
        body = []
        for name, text, _ in rows:
            columns = timeline(snapshot).columns(snapshot.series.get(f"queue/{name}", ()), width - 4)
            body += [[safe(f"{name} ", "muted"), Span(text, "queue bold")]]
            body += charts.bars(columns, 1, each, ("queue", "queue soft"), timeline(snapshot).marked(width - 4))
    if not rows and snapshot.focus and snapshot.focus.row.estimate:
        body = [[Span("nothing is loaded ahead", "muted")]]
    return box("Queue", body, width, height)


def _why_no_shares(snapshot: Snapshot) -> str:
    if snapshot.focus and snapshot.focus.row.estimate:
        return "dltui.span() names stages"
    return {"outside": "not seen from outside", "stacks": "no loading seen yet"}.get(snapshot.level, "")


def _coverage(snapshot: Snapshot) -> str:
    """Workers load while the job trains, so the loading takes only that part of the run in which it is waited for."""
    account = snapshot.run.account
    if account is None or account.wait_share is None:
        return ""
    whole = "time" if snapshot.attached else "run"
    return f"waited for in {units.percent(account.loading_share)} of the {whole}"


def time_shares(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    title, focus = "Where the time goes", snapshot.focus
    if snapshot.mode == "run":
        title += " in loading"
    if not (focus and focus.work_shares):
        return box(title, [[Span(_why_no_shares(snapshot), "muted")]], width, height)
    shares = sorted(focus.work_shares, key=lambda each: -each[1])[: height - 2]
    names = min(max((len(name) for name, *_ in shares), default=0), width - 14)
    has_lines = width - names >= _ROOM_FOR_LINES and any(line for *_, line in shares)
    gauge = _GAUGE_BESIDE_LINES if has_lines else width - 10 - names
    body = []
    for name, share, line in shares:
        row = [*fit([safe(name)], names), Span(" "), *charts.gauge(share, gauge, "accent")]
        row.append(Span(f"{units.percent(share):>5}"))
        if line and has_lines:
            row += [safe(f"  {line}", "cpu"), safe(f"  {focus.code.get(line, '')}", "muted")]
        body.append(row)
    notes = [_coverage(snapshot)]
    if sum(share for name, share, _ in shares if name in AFTER_LOADING) >= _NOTABLE:
        notes.append("loading and hand-off")
    return box(title, body, width, height, joined_words(notes, width - 6))


def _order_headline(focus: Focus, width: int) -> Line:
    parts = [figure("r", focus.row.cells["order r"]), figure("first", focus.row.cells["first"])]
    episodes = focus.row.figures.episodes_per_batch
    if episodes is None:
        return joined(parts, width)
    count = Span(f"{episodes:.1f}", "text bold")
    in_full = joined([*parts, [count, Span(" episodes a batch", "muted")]], 1000)
    return first_fitting(width, in_full, joined([*parts, [count, Span(" ep/batch", "muted")]], width))


def shuffle(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    body: list[Line] = []
    if focus := snapshot.focus:
        body = [_order_headline(focus, width - 4), *charts.scatter(focus.order_points, width - 4, height - 3, "accent")]
    return box("Shuffle", body, width, height, "index by arrival")
