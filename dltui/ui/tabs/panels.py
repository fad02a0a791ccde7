"""The overview's panels. Each fills the size that it is given."""

from __future__ import annotations

import math
from collections.abc import Callable

from dltui.analysis.attribution import AFTER_LOADING
from dltui.analysis.starvation import WORDS
from dltui.model import units
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, box, figure, first_fitting, fit, joined, safe, spread, width_of, wrapped
from dltui.ui.snapshot import Snapshot, TrialRow

Panel = Callable[[Snapshot, int, int], list[Line]]
STATE_ROLES = {"starved": "warn bold", "keeping_up": "good bold"}
_WIDE_MARGIN, _SETTLED_S = 0.2, 60
_NOTABLE = 0.05
_ROOM_FOR_LINES, _GAUGE_BESIDE_LINES = 56, 12
_GAIN_ROLES = {"faster": "good bold", "slower": "bad bold", "unclear": "muted"}


def timeline(snapshot: Snapshot) -> charts.Timeline:
    return charts.Timeline(snapshot.t, snapshot.window_s, snapshot.marks)


def _latest(snapshot: Snapshot, name: str) -> float | None:
    points = snapshot.series.get(name)
    return points[-1][-1] if points else None


def _span_note(snapshot: Snapshot, width: int) -> str:
    columns = width - (12 if width > 44 else 11)
    return f"last {units.seconds(timeline(snapshot).step(columns) * columns)}"


def certainty(row: TrialRow) -> Span:
    """A wide margin says only that the figure cannot be trusted yet, so a word says that instead."""
    margin = row.estimate.margin if row.estimate else None
    if row.estimate is None or (margin is not None and margin < _WIDE_MARGIN):
        return Span(units.margin(margin), "muted")
    return Span("settling" if row.status == "measuring" and row.seconds < _SETTLED_S else "rough", "muted")


def gain(row: TrialRow) -> Span:
    if row.gain is None:
        return Span("")
    share = row.gain.margin if (row.gain.margin or 1) < _WIDE_MARGIN else None
    margin = units.margin(share and share * (row.gain.value if row.gain.value < 3 else 1))
    return Span(f"{units.change(row.gain.value)} {margin}".rstrip(), _GAIN_ROLES[row.gain.verdict])


def _batch_rate(row: TrialRow, is_stalled: bool) -> Line:
    rate = units.number(row.batches_per_s)
    if is_stalled:
        return [Span("stalled", "bad bold"), Span(f"  was {rate} batches/s" * bool(row.batches_per_s), "muted")]
    if row.batches_per_s is None:
        return [Span("no batch counted yet" if row.knobs.get("workers") else "no workers, so no count", "muted")]
    return [Span(rate, "throughput bold"), Span(" batches/s")]


def state_span(state: str | None) -> Span:
    return Span(WORDS.get(state or "", ""), STATE_ROLES.get(state or "", "muted"))


def feeding(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    """In place of the latency, where no probe times the calls."""
    body: list[Line] = []
    if focus := snapshot.focus:
        wait = focus.wait_share
        waits = [] if wait is None else [Span(f"  waits {units.percent(wait)} of the time")]
        body = [[state_span(focus.row.state), *waits], charts.gauge(wait, width - 4, "warn") if waits else []]
        body = [[Span("no batch comes", "bad bold")]] if focus.is_stalled else body
        body += [figure("workers", units.number(focus.row.knobs.get("workers")))]
    return box("Data supply", body, width, height)


def reach(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    lines = wrapped(snapshot.how_to_see_more, width - 4, "muted")
    return box(
        "To see more", [[span._replace(action="app.go_inside") for span in line] for line in lines], width, height
    )


def _amounts(row: TrialRow, width: int) -> list[Line]:
    """What the samples come to."""
    parts: list[Line] = []
    if row.tokens_per_s:
        parts.append([Span(units.number(row.tokens_per_s), "throughput bold"), Span(" tokens/s")])
        parts.append([Span(f"{units.percent(row.padding_share)} padding", "muted")])
    if row.bytes_per_s:
        parts.append([Span(units.megabytes_per_s(row.bytes_per_s), "muted")])
    return [joined(parts, width, " · ")] if parts else []


def throughput(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    row, inner = snapshot.focus and snapshot.focus.row, width - 4
    headline, note = [Span("no samples measured yet", "muted")], ""
    if row and snapshot.focus and not row.is_probed:
        headline = _batch_rate(row, snapshot.focus.is_stalled)
    elif row and row.estimate and snapshot.focus and snapshot.focus.is_stalled:
        headline = [Span("stalled", "bad bold"), Span(f"  was {units.number(row.estimate.value)} samples/s", "muted")]
    elif row and row.estimate:
        rate = [Span(units.number(row.estimate.value), "throughput bold"), Span(" samples/s ")]
        headline = [*rate, certainty(row)]
        if row.gain:
            against = [gain(row), Span(f" on trial {row.baseline}", "muted")]
            note = f"against trial {row.baseline}" if width_of(headline + against) + 2 > inner else ""
            brief = [gain(row)] if note else against
            left = first_fitting(inner - width_of(brief) - 2, headline, rate, [rate[0], Span("/s")])
            headline = spread(left, brief, inner)
    amounts = _amounts(row, inner) if row and height > 4 else []
    if amounts and width_of(together := [*headline, Span(" · ", "muted"), *amounts[0]]) <= inner:
        headline, amounts = together, []
    points, roles = (
        snapshot.series.get("batches" if row and not row.is_probed else "throughput", ()),
        ("throughput", "throughput soft"),
    )
    chart = charts.time_chart(points, timeline(snapshot), (inner, height - 3 - len(amounts)), roles)
    return box(
        "Throughput",
        [headline, *amounts, *chart],
        width,
        height,
        note or (_span_note(snapshot, width) if chart else ""),
    )


def latency(snapshot: Snapshot, width: int, height: int, with_histogram: bool = True) -> list[Line]:
    focus, inner = snapshot.focus, width - 4
    headline: Line = []
    title = "Latency per call"
    if focus and focus.row.p50_ns is not None:
        values = {"p50": focus.row.p50_ns, "p99": focus.row.p99_ns, "max": focus.row.max_ns}
        parts = [figure(name, units.duration(ns), "latency bold") for name, ns in values.items()]
        tight = [[label, value._replace(text=value.text.replace(" ", ""))] for label, value in parts]
        headline = first_fitting(inner, joined(parts, 1000, "   "), joined(parts, 1000), joined(tight, 1000, " "))
        if width_of(headline) > inner:
            title, headline = "Latency p50 p99 max", joined((part[1:] for part in tight), inner)
    spread_row = charts.histogram(focus.buckets, inner, 1, "accent") if focus and with_histogram else []
    size = inner, height - 3 - with_histogram
    roles = ("latency", "latency soft", "muted soft")
    chart = charts.time_chart(snapshot.series.get("latency", ()), timeline(snapshot), size, roles, units.duration)
    note = "histogram" if spread_row else "p50 solid, p99 and max behind it" if chart else ""
    return box(title, [headline, *(chart or [[]] * size[1]), *spread_row], width, height, note)


def histogram(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    focus = snapshot.focus
    rows = charts.histogram(focus.buckets, width - 4, height - 2, "accent") if focus else []
    return box(
        "Calls by latency",
        rows,
        width,
        height,
        units.plural(sum(n for _, n in focus.buckets), "call") if focus and rows else "",
    )


def _meters(rows: list[tuple[str, str, Callable[[int], Line]]], width: int) -> list[Line]:
    """Label, figure and a small chart, in aligned columns."""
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
    cores = snapshot.focus.cores if snapshot.focus else 0
    return units.ABSENT if used is None else f"{used:.1f} of {units.plural(cores, 'core')}"


def _memory_text(snapshot: Snapshot) -> str:
    used = _latest(snapshot, "memory")
    if used is None or snapshot.machine is None:
        return units.ABSENT
    (amount, unit), total = units.size(used).split(), units.size(snapshot.machine.memory)
    return f"{amount} of {total}" if total.endswith(unit) else f"{amount} {unit} of {total}"


def _gpu_rows(snapshot: Snapshot) -> list[tuple[str, str, Callable[[int], Line]]]:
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
    return None if focus is None else 1 if focus.is_stalled and focus.row.is_probed else focus.wait_share


def machine(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    focus, rows = snapshot.focus, []
    if focus and snapshot.machine:
        waited = _wait_share(snapshot)
        rows = [
            ("CPU", _cpu_text(snapshot), _spark(snapshot, "cpu", focus.cores, "cpu")),
            ("Mem", _memory_text(snapshot), _spark(snapshot, "memory", snapshot.machine.memory, "memory")),
            (
                "Wait",
                units.percent(waited) + " of the time" * bool(waited),
                lambda room: charts.gauge(waited, room, "warn"),
            ),
        ]
        rows = rows[: 3 if focus.row.is_probed else 2] + _gpu_rows(snapshot)
    return box("Machine", _meters(rows, width - 4), width, height)


def gpus(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    return box("GPU", _meters(_gpu_rows(snapshot), width - 4), width, height, "utilisation and memory")


def cpu(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    cores, size = snapshot.focus.cores if snapshot.focus else 1, (width - 4, height - 3)
    points = snapshot.series.get("cpu", ())
    chart = charts.time_chart(points, timeline(snapshot), size, ("cpu", "cpu soft"), top=lambda _: cores)
    waited = _wait_share(snapshot)
    headline = joined(
        [[Span(_cpu_text(snapshot), "cpu bold")], [] if waited is None else figure("wait", units.percent(waited))],
        width - 4,
        "   ",
    )
    return box("CPU", [headline, *chart], width, height)


def memory(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    def top(most: float) -> float:
        return 2 ** math.ceil(math.log2(max(most, 1)))

    points, size = snapshot.series.get("memory", ()), (width - 4, height - 3)
    chart = charts.time_chart(points, timeline(snapshot), size, ("memory", "memory soft"), units.size, top)
    of = Span(f" of {units.size(snapshot.machine.memory)}" if snapshot.machine else "", "muted")
    return box("Memory", [[Span(units.size(_latest(snapshot, "memory")), "memory bold"), of], *chart], width, height)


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


def time_shares(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    shares = sorted(snapshot.focus.work_shares if snapshot.focus else (), key=lambda each: -each[1])[: height - 2]
    names = min(max((len(name) for name, *_ in shares), default=0), width - 14)
    code = snapshot.focus.code if snapshot.focus else {}
    has_lines = width - names >= _ROOM_FOR_LINES and any(line for *_, line in shares)
    gauge = _GAUGE_BESIDE_LINES if has_lines else width - 10 - names
    body = [
        [
            *fit([safe(name)], names),
            Span(" "),
            *charts.gauge(share, gauge, "accent"),
            Span(f"{units.percent(share):>5}"),
            *([safe(f"  {line}", "cpu"), safe(f"  {code.get(line, '')}", "muted")] if line and has_lines else []),
        ]
        for name, share, line in shares
    ]
    if not shares and snapshot.focus and snapshot.focus.row.estimate:
        body = [[Span("dltui.span() names stages", "muted")]]
    elif not shares and snapshot.level in ("outside", "stacks"):
        body = [[Span("not seen from outside" if snapshot.level == "outside" else "no loading seen yet", "muted")]]
    after_loading = sum(share for name, share, _ in shares if name in AFTER_LOADING)
    return box("Where the time goes", body, width, height, "loading and hand-off" * (after_loading >= _NOTABLE))


def shuffle(snapshot: Snapshot, width: int, height: int) -> list[Line]:
    body: list[Line] = []
    if focus := snapshot.focus:
        correlation, episodes = focus.row.order_correlation, focus.summary["episodes_per_batch"]
        parts = [
            figure("r", units.ABSENT if correlation is None else f"{correlation:+.2f}"),
            figure("first", units.seconds(focus.row.first_sample_s)),
        ]
        mixes = [
            [] if episodes is None else [Span(f"{episodes:.1f}", "text bold"), Span(f" {unit}", "muted")]
            for unit in ("episodes a batch", "ep/batch")
        ]
        headline = first_fitting(width - 4, joined([*parts, mixes[0]], 1000), joined([*parts, mixes[1]], width - 4))
        body = [headline, *charts.scatter(focus.order_points, width - 4, height - 3, "accent")]
    return box("Shuffle", body, width, height, "index by arrival")
