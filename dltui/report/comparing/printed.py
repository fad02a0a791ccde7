"""A comparison for a terminal or a log."""

from __future__ import annotations

from dltui.report.comparing.words import Told, span_words
from dltui.report.tables import Printer

_LONGEST_VALUE = 24


def _print_moved(out: Printer, told: Told) -> None:
    out.line(told.nothing_moved or f"What moved, {told.work}:")
    width = max((len(part.change) for part in told.moved), default=0)
    for part in told.moved:
        words = f"{part.change:>{width}}  {part.name} {part.pace}"
        if not part.pace and not part.details:
            words += f"{span_words(part.a_s)} to {span_words(part.b_s)}"
        out.line(words, "red" if part.b_s > part.a_s else "green", "  ")
        for detail in part.details:
            out.line(detail, indent=" " * (width + 6))


def _print_differing(out: Printer, told: Told) -> None:
    out.line(told.nothing_differed or "What differed around the runs:")
    for what, a, b in told.differing:
        if max(len(a), len(b)) <= _LONGEST_VALUE:
            out.line(f"{what}: {a} to {b}", indent="  ")
        else:
            out.line(f"{what}:", indent="  ")
            out.line(f"A  {a}", indent="    ")
            out.line(f"B  {b}", indent="    ")
    if told.unknown:
        out.line(told.unknown, "dim")


def print_comparison(out: Printer, told: Told) -> None:
    out.line(told.headline, "bold")
    for line in (*told.remarks, *told.gaps):
        out.line(line)
    out.line()
    _print_moved(out, told)
    out.line()
    _print_differing(out, told)
