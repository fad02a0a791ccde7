"""Drawing the rows of one field: as pictures, waveforms, text or numbers."""

from __future__ import annotations

import math
import re

from rich.cells import chop_cells

from dltui.model import units
from dltui.model.text import printable
from dltui.protocol.previews import Field, Row, Run, TokenCounts, Wave
from dltui.ui.batch.ink import Ink
from dltui.ui.batch.table import value_text
from dltui.ui.drawing.lines import Line, Span, beside, cells, fit, padded

TALLEST_PICTURE = 32
"""In lines. Each cell may cost the connection 40 bytes."""
_LEAST_WAVE_LINES, _MOST_WAVE_LINES = 4, 10
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")
_WORDS = re.compile(r"\s*\S+|\s+")


def _label(row: Row, place: str = "", is_chosen: bool = False) -> Span:
    index = "" if row["index"] is None else f"[{row['index']}]"
    return Span(f"{index} {place}".strip(), "accent bold" if is_chosen else "muted")


def picture_lines(field: Field, rows: list[Row], width: int, height: int, ink: Ink) -> list[Line]:
    """Draws the rows side by side, as far as they fit. A row of frames is drawn alone, small enough for them all."""
    from dltui.ui.batch.pixels import drawn  # It imports numpy, which would slow every start of the dashboard.

    first = rows[0].get("pictures", [])
    most_width = (width + 1) // max(1, len(first)) - 1
    blocks: list[list[Line]] = []
    room = width + 1
    for row in rows:
        for picture in row.get("pictures", []):
            lines = max(1, min(height - 1, TALLEST_PICTURE, round(most_width / picture["aspect"] / 2)))
            columns = max(1, min(most_width, round(2 * lines * picture["aspect"])))
            room -= columns + 1
            if room < 0 or (len(first) > 1 and row is not rows[0]):
                return beside(*blocks)
            label = [_label(row, picture["place"], row is rows[0])]
            body = [label, *drawn(picture, field["has_classes"], columns, lines, ink)]
            blocks.append([fit(line, columns + 1) for line in padded(body, height)])
    return beside(*blocks)


def _wave_lines(wave: Wave, reach: tuple[float, float], width: int, height: int) -> list[Line]:
    """Each column covers its stretch's values, in half lines. One with NaN or infinity is marked."""
    low, high = reach
    points, columns = len(wave["lows"]), []
    for x in range(width):
        start = x * points // width
        part = slice(start, max(start + 1, (x + 1) * points // width))
        ends = wave["lows"][part] + wave["highs"][part]
        if not all(map(math.isfinite, ends)):
            columns.append("!" * height)
            continue
        top, bottom = (round((high - end) / ((high - low) or 1) * (2 * height - 1)) for end in (max(ends), min(ends)))
        halves = [top <= y <= bottom for y in range(2 * height)]
        columns.append("".join(" ▀▄█"[halves[2 * y] + 2 * halves[2 * y + 1]] for y in range(height)))
    return [[Span("".join(line), "throughput")] for line in zip(*columns, strict=True)]


def wave_lines(rows: list[Row], width: int, height: int) -> list[Line]:
    """All are on one scale, so that a quiet one looks quiet."""
    waves = [(row, row["wave"]) for row in rows if "wave" in row]
    values = [each for _, wave in waves for each in wave["lows"] + wave["highs"] if math.isfinite(each)] or [0.0]
    reach = min(values), max(values)
    count = max(1, min(len(waves), height // (_LEAST_WAVE_LINES + 1)))
    each_height = max(1, min(_MOST_WAVE_LINES, height // count - 1))
    lines: list[Line] = []
    for row, wave in waves[:count]:
        about = f" {units.plural(row['size'], 'value')}, drawn from {value_text(reach[0])} to {value_text(reach[1])}"
        lines.append([_label(row, wave["place"], row is rows[0]), Span(about, "muted")])
        lines += _wave_lines(wave, reach, width, each_height)
    return lines


def _visible(text: str) -> str:
    """A control character shows as its escape, since it is part of what the model gets."""
    return printable(_CONTROLS.sub(lambda found: repr(found[0])[1:-1], text))


def _run_spans(run: Run) -> Line:
    count = f"{run['count']:,}"
    if run["kind"] == "plain":
        return [Span(_visible(run["text"]))]
    if run["kind"] == "padding":
        return [Span(f"«{count} padding»", "accent")]
    if run["kind"] == "left_out":
        return [Span(f"«{count} more»", "muted")]
    if not run["text"]:
        return [Span(f"«{count} masked»", "warn")]
    return [Span("«masked:", "warn"), Span(_visible(run["text"]), "muted"), Span("»", "warn")]


def _flowed(spans: Line, width: int) -> list[Line]:
    """Wraps by words, and keeps each word's style."""
    lines: list[Line] = [[]]
    used = 0
    for span in spans:
        for word in (part for each in _WORDS.findall(span.text) for part in chop_cells(each, width)):
            shown = word
            if used + cells(word) > width:
                lines.append([])
                used, shown = 0, word.removeprefix(" ")
            lines[-1].append(Span(shown, span.role))
            used += cells(shown)
    return lines


def _token_counts(counts: TokenCounts) -> Line:
    total = counts["total"]
    masked, padding = counts["masked"], counts["padding"]
    line = [Span(f" {units.plural(total, 'token')}", "muted")]
    if masked is not None:
        line.append(Span(f" · {masked:,} masked (label -100)", "warn"))
    if padding is not None:
        line.append(Span(f" · {padding:,} padding", "accent"))
    if masked and masked + (padding or 0) == total:
        line.append(Span(" · ▲ no label is left", "bad bold"))
    return line


def _numbers(row: Row) -> Line:
    line = [Span(f" {value_text(each)}", "text" if math.isfinite(each) else "bad bold") for each in row["numbers"]]
    if more := row["size"] - len(row["numbers"]):
        line.append(Span(f" «{more:,} more»", "muted"))
    return line


def text_lines(rows: list[Row], width: int, as_numbers: bool) -> list[Line]:
    lines: list[Line] = []
    for row in rows:
        label = _label(row, is_chosen=row is rows[0])
        if "numbers" in row and (as_numbers or "runs" not in row):
            lines += _flowed([label, *_numbers(row)], width)
            continue
        spans = [span for run in row["runs"] for span in _run_spans(run)]
        if "tokens" in row:
            lines += [[label, *_token_counts(row["tokens"])], *_flowed(spans, width)]
        else:
            lines += _flowed([label, Span(" "), *spans], width)
    return lines
