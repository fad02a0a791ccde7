"""Results for a terminal without a dashboard."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import IO

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dltui.analysis.attribution import work_shares
from dltui.analysis.findings import Finding, findings_of, undecided
from dltui.analysis.job import Job
from dltui.analysis.measures import Measures
from dltui.analysis.sweep_ranking import Case, mixes_orders, ranked, settings_of, varying_knobs
from dltui.model import units
from dltui.model.knobs import show_settings, show_value
from dltui.model.text import printable
from dltui.report.confirmations import lead_in
from dltui.report.figures import Figures, cells_of, figures_of
from dltui.report.predictions import advice_words, line_words
from dltui.report.subjects import subjects
from dltui.session.gaps import Gap
from dltui.session.reading import Entry

_RULED = Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_WIDEST_TEXT = 110
_GAP = 2
_NAMED_TIES = 4
_NAMED_SHARES = 6


class Printer:
    """Text stays text, and a table is never squeezed: a cut figure would be a wrong one."""

    def __init__(self, file: IO[str]) -> None:
        self._console = Console(file=file, markup=False, highlight=False, emoji=False)
        self._columns = self._console.width
        self._console.width = 1000  # Otherwise rich would squeeze a table to fit.
        self._width = _WIDEST_TEXT
        if self._console.is_terminal:
            self._width = min(self._columns, _WIDEST_TEXT)

    def line(self, text: str = "", style: str = "", indent: str = "") -> None:
        wrapped = textwrap.fill(
            printable(text),
            self._width,
            initial_indent=indent,
            subsequent_indent=indent + "  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        self._console.print(Text(wrapped, style), soft_wrap=True)

    def whole_line(self, text: str, style: str) -> None:
        """It stays one line in a file, however long it is."""
        if self._console.is_terminal:
            self.line(text, style)
        else:
            self.unbroken(text, style)

    def unbroken(self, text: str, style: str) -> None:
        """It stays one line in a terminal too, so that it can be pasted."""
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[str]],
        left: Iterable[int] = (0,),
        spare: Iterable[str] = (),
    ) -> None:
        """Columns with nothing measured in them are left out, and then `spare` ones until it fits a terminal."""
        rows, on_left = list(rows), set(left)
        shown = [at for at in range(len(headers)) if any(row[at] not in ("", units.ABSENT) for row in rows)]
        widths = {at: max(cell_len(row[at]) for row in (headers, *rows)) + _GAP for at in shown}
        for header in spare:
            if self._console.is_terminal and sum(widths[at] for at in shown) - _GAP > self._columns:
                shown = [at for at in shown if headers[at] != header]
        table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
        for at in shown:
            table.add_column(Text(printable(headers[at])), justify="left" if at in on_left else "right", no_wrap=True)
        for row in rows:
            table.add_row(*(Text(printable(row[at])) for at in shown))
        if shown:
            self._console.print(table)


def figures_of_case(case: Case) -> Figures | None:
    """The figures of its repeats together, if any of them was measured."""
    if not case.measured:
        return None
    return figures_of(*(entry.trial for entry in case.measured))


def _cells(case: Case) -> dict[str, str]:
    figures = figures_of_case(case)
    if figures is None or case.estimate is None:
        return {"samples/s": case.entries[-1].trial.status}
    cells = cells_of(figures)
    cells["samples/s"] = units.number(case.estimate.value)
    cells["spread"] = units.margin(case.estimate.margin)
    if not figures.psnr_db:
        del cells["PSNR"]
    if case.entries[0].trial.kind != "lerobot" or figures.order_correlation is None:
        del cells["order r"]
    return cells


def place_of(case: Case) -> str:
    """Its rank in a sweep. A tie is marked with =."""
    place = str(case.place or "")
    if case.tied:
        place += "="
    return place


def _print_cases(out: Printer, cases: list[Case], swept: list[str], headers: Sequence[str], has_places: bool) -> None:
    rows = []
    for case in cases:
        place = place_of(case) if has_places else ""
        settings = [show_value(case.settings.get(name, "")) for name in swept]
        cells = _cells(case)
        rows.append([place, *settings, *(cells.get(header, "") for header in headers)])
    out.line()
    out.table(["#", *swept, *headers], rows, left=range(len(swept) + 1))


_SPEED = (
    "samples/s",
    "spread",
    "tokens/s",
    "padding",
    "MB/s",
    "batches/s",
    "batch time",
    "epoch time",
    "a frame on disk",
    "PSNR",
)
_COSTS = (
    "p50",
    "p99",
    "wait",
    "setup",
    "first",
    "cores",
    "memory",
    "order r",
    "episodes",
    "decoded",
    "fetched",
    "failed",
)


def print_subjects(out: Printer, entries: Sequence[Entry]) -> None:
    for line in subjects(entries):
        out.whole_line(line, "bold")


def print_sweep(out: Printer, entries: Sequence[Entry]) -> None:
    cases = ranked(entries)
    if not cases:
        return
    swept = varying_knobs(case.settings for case in cases)
    first = (cases[0].measured or cases[0].entries)[0].trial
    shared = {
        name: value for name, value in first.knobs.items() if all(case.knobs.get(name) == value for case in cases)
    }
    print_subjects(out, entries)
    out.line(show_settings(shared), "dim")
    is_sweep = len(cases) > 1
    measured = [case for case in cases if case.estimate]
    if is_sweep or measured:
        _print_cases(out, cases, swept, _SPEED, has_places=is_sweep)
    if measured:
        _print_cases(out, measured, swept, _COSTS, has_places=is_sweep)
    out.line()
    print_best(out, cases, swept)
    if mixes_orders(cases):
        out.line("The stream is shuffled, and the indexed reads are in order, which is easier. So none is ranked.")
    print_failures(out, entries, swept)
    if cases[0].measured:
        print_diagnosis(out, cases[0].measured[-1], Job(entries))


def print_gaps(out: Printer, gaps: Iterable[Gap]) -> None:
    for gap in gaps:
        out.line(str(gap), "yellow")


def print_failures(out: Printer, entries: Sequence[Entry], swept: list[str]) -> None:
    """What went wrong in a profile, which has one machine."""
    if entries:
        print_gaps(out, entries[0].node.gaps)
    for entry in entries:
        if entry.trial.error:
            own = show_settings({name: settings_of(entry).get(name, "") for name in swept})
            name = f"Trial {entry.number}"
            if own:
                name += f" ({own})"
            out.line(f"{name} failed: {entry.trial.error}", "red")


def print_tuning(out: Printer, report: Sequence[str]) -> None:
    """The lines to paste are indented."""
    for at, line in enumerate(report):
        text = line.lstrip()
        out.line(text, "bold" if at == 0 else "", indent=line.removesuffix(text))


def print_best(out: Printer, cases: list[Case], swept: list[str]) -> None:
    best = [show_settings({name: case.settings.get(name, "") for name in swept}) for case in cases if case.place == 1]
    if len(best) > 1:
        named = best[:_NAMED_TIES]
        if len(best) > _NAMED_TIES:
            named.append("...")
        out.line(f"The top {len(best)} rows tie: {'; '.join(named)}", "bold")
    elif best and len(cases) > 1:
        out.line(f"Best: {best[0]}", "bold")


def _leading_shares(shares: Iterable[tuple[str, float]]) -> str:
    largest = sorted(shares, key=lambda each: -each[1])[:_NAMED_SHARES]
    return ", ".join(f"{name} {units.percent(share)}" for name, share in largest if share >= 0.01)


def _title(finding: Finding) -> str:
    if finding.where == finding.cause:
        return finding.cause
    return f"{finding.cause} ({finding.where})"


def print_finding(out: Printer, finding: Finding) -> None:
    out.line(f"{_title(finding)}: {finding.evidence}")
    if finding.line:
        out.line(line_words(finding), "cyan", "  ")
    advice = advice_words(finding)
    if finding.withheld:
        advice += f" No prediction: {finding.withheld}."
    out.line(advice, indent="  ")
    if finding.confirmation:
        out.line(lead_in(finding.confirmation), indent="  ")
        out.unbroken(f"    {finding.confirmation.line()}", "bold")


def print_shares(out: Printer, title: str, facts: Measures) -> None:
    if shares := _leading_shares((name, share) for name, share, _ in work_shares(facts)):
        out.line(f"{title}: {shares}")


def print_findings(
    out: Printer, entry: Entry, job: Job, found: Sequence[Finding], printed: set[tuple[str, str | None]]
) -> None:
    """`printed` holds the causes and lines that another loader's diagnosis has given, and gains this one's."""
    for finding in found:
        if finding.line and (finding.cause, finding.line) in printed:
            out.line(f"{_title(finding)}: as above.")
        else:
            print_finding(out, finding)
    printed |= {(finding.cause, finding.line) for finding in found}
    if not found:
        out.line(undecided(entry, job))


def print_diagnosis(out: Printer, entry: Entry, job: Job) -> None:
    """Of a profile's trial."""
    print_shares(out, "Where the time goes", job.measures(entry))
    print_findings(out, entry, job, findings_of(entry, job), set())
