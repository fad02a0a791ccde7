"""The table of a batch's fields."""

from __future__ import annotations

from dltui.model import units
from dltui.model.text import printable
from dltui.protocol.previews import Field, Row
from dltui.ui.drawing.lines import Line, Span, cells, fit, safe, shorten, width_of

_HEADERS = ("field", "shape", "type", "range", "bytes")
_LEAST_NAME = 12
_GAP = "  "


def value_text(value: float) -> str:
    if isinstance(value, int):
        return str(int(value))
    if 100 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:.3g}".replace("nan", "NaN")


def shape_text(shape: list[int | None] | None) -> str:
    if shape is None:
        return units.ABSENT
    return "×".join("?" if each is None else str(each) for each in shape) or "scalar"


def not_finite(field: Field) -> str:
    """Such as "12 NaN". Of a sample of the values, the count is not the field's."""
    found = field["range"]
    if found is None:
        return ""
    counts = {"NaN": found["nans"], "inf": found["infinities"]}
    if found["is_sampled"]:
        return ", ".join(name for name, count in counts.items() if count)
    return ", ".join(f"{units.number(count)} {name}" for name, count in counts.items() if count)


def _range(field: Field) -> Line:
    found, parts = field["range"], []
    if bad := not_finite(field):
        parts.append(Span(f"▲ {bad} ", "bad bold"))
    if found and found["low"] is not None and found["high"] is not None:
        ends = dict.fromkeys(map(value_text, (found["low"], found["high"])))
        parts.append(Span(f"{'~' if found['is_sampled'] else ''}{' to '.join(ends)} "))
    if field["remark"]:
        parts.append(safe(f"({field['remark']})", "muted"))
    return parts or [Span(units.ABSENT, "muted")]


def _glance(row: Row | None) -> str:
    """The chosen sample's value, if it is a number or a text. So a picture's label stands above it."""
    if row is None or "pictures" in row or "wave" in row:
        return ""
    if "runs" in row:
        return printable(" ".join("".join(run["text"] for run in row["runs"])[:200].split()))
    return " ".join(map(value_text, row["numbers"]))


def row_at(field: Field, index: int) -> Row | None:
    return next((row for row in field["rows"] if row["index"] in (index, None)), None)


def table_lines(fields: list[Field], chosen: int, sample: int, width: int) -> list[Line]:
    """The header, and a line for each field."""
    rows = [
        [[Span(shape_text(each["shape"]))], [safe(each["dtype"])], _range(each), [Span(units.size(each["bytes"]))]]
        for each in fields
    ]
    widths = [max([len(header), *(width_of(row[at]) for row in rows)]) for at, header in enumerate(_HEADERS[1:])]
    names = [printable(each["name"]) for each in fields]
    room = width - 2 - sum(widths) - len(_GAP) * len(widths)
    name_width = min(max([len(_HEADERS[0]), *map(cells, names)]), max(room, _LEAST_NAME))
    has_glances = room - name_width >= len(f"{_GAP}[{sample}] ")

    def line(start: Line, columns: list[Line], glance: str) -> Line:
        for column, column_width in zip(columns, widths, strict=True):
            start += [Span(_GAP), *fit(column, column_width)]
        return [*start, Span(_GAP + glance, "muted")] if has_glances else start

    headers = [[Span(header, "muted")] for header in _HEADERS[1:]]
    lines = [line([Span(f"  {_HEADERS[0]:{name_width}}", "muted")], headers, f"[{sample}]")]
    for at, (field, name, row) in enumerate(zip(fields, names, rows, strict=True)):
        mark, role = ("▸ ", "accent bold") if at == chosen else ("  ", "text")
        title = Span(mark + shorten(name, name_width, keep_end=True), role, f"choose_field({at})")
        lines.append(line(fit([title], name_width + 2), row, _glance(row_at(field, sample))))
    return lines
