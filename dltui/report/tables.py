"""Results for a terminal without a dashboard."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import IO, Any

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dltui.analysis.accounting import time_shares
from dltui.analysis.attribution import work_shares
from dltui.analysis.findings import Finding, findings_of, undecided
from dltui.analysis.job import Job
from dltui.analysis.sweep_ranking import Case, mixes_orders, ranked, settings_of, varying_knobs
from dltui.model import units
from dltui.model.knobs import show_settings, show_value
from dltui.model.text import printable
from dltui.report.predictions import gain_words, line_words
from dltui.report.subjects import subjects
from dltui.report.summary import reading_figures
from dltui.session.gaps import Gap
from dltui.session.reading import Entry
from dltui.session.totals import Totals, added

_RULED = Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)
_WIDEST_TEXT, _GAP = 110, 2
_NAMED_TIES, _NAMED_SHARES = 4, 6


class Printer:
    """Text stays text, and a table is never squeezed: a cut figure would be a wrong one."""

    def __init__(self, file: IO[str]) -> None:
        self._console = Console(file=file, markup=False, highlight=False, emoji=False)
        self._width = min(self._console.width, _WIDEST_TEXT) if self._console.is_terminal else _WIDEST_TEXT
        self._columns, self._console.width = self._console.width, 1000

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
        for header in spare if self._console.is_terminal else ():
            if sum(widths[at] for at in shown) - _GAP > self._columns:
                shown = [at for at in shown if headers[at] != header]
        table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
        for at in shown:
            table.add_column(Text(printable(headers[at])), justify="left" if at in on_left else "right", no_wrap=True)
        for row in rows:
            table.add_row(*(Text(printable(row[at])) for at in shown))
        if shown:
            self._console.print(table)


def mean_over(case: Case, figure: Callable[[Any], Iterable[float | None]]) -> float | None:
    values = [value for entry in case.measured for value in figure(entry.trial) if value is not None]
    return fmean(values) if values else None


def _pooled(case: Case) -> Totals:
    return added(*(entry.trial.totals() for entry in case.measured))


def _speed(case: Case) -> list[str]:
    if case.estimate is None:
        return [case.entries[-1].trial.status, *[""] * (len(_SPEED) - 1)]
    totals, traits = _pooled(case), case.measured[0].trial.traits
    return [
        units.number(case.estimate.value),
        units.margin(case.estimate.margin),
        units.number(mean_over(case, lambda trial: [trial.tokens_per_s])),
        units.percent(totals.padding_share if totals.tokens_per_sample else None),
        units.number(mean_over(case, lambda trial: [trial.bytes_per_s and trial.bytes_per_s / 1e6])),
        units.number(totals.calls / totals.seconds),
        units.duration(totals.ns / totals.calls),
        units.seconds(totals.epochs.mean_s),
        units.size(traits.get("stored_bytes_per_frame")),
        f"{psnr:.1f} dB" if (psnr := traits.get("psnr_db")) else "",
    ]


def _costs(case: Case) -> list[str]:
    totals = _pooled(case)
    latency = totals.latency.quantiles(0.5, 0.99) if totals.calls else [None, None]
    reading, correlation = reading_figures(totals), totals.order.correlation()
    robots = case.entries[0].trial.kind == "lerobot"
    return [
        *map(units.duration, latency),
        units.percent(totals.wait_share),
        units.seconds(mean_over(case, lambda trial: trial.setups_s)),
        units.seconds(mean_over(case, lambda trial: trial.first_samples_s)),
        units.number(totals.cpu_cores),
        units.size(mean_over(case, lambda trial: [trial.memory_peak])),
        f"{correlation:+.2f}" if robots and correlation is not None else "",
        units.number(reading["episodes_per_batch"]),
        units.number(reading["decoded_per_frame"]),
        units.size(reading["bytes_fetched"]),
        units.number(totals.failures or None),
    ]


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
    places = [f"{case.place or ''}{'=' * case.tied}" if len(cases) > 1 else "" for case in cases]
    settings = [[show_value(case.settings.get(name, "")) for name in swept] for case in cases]
    for headers, figures in ((_SPEED, _speed), (_COSTS, _costs)):
        rows = [[place, *own, *figures(case)] for place, own, case in zip(places, settings, cases, strict=True)]
        rows = [row for row, case in zip(rows, cases, strict=True) if figures is _speed or case.estimate]
        if rows and (len(cases) > 1 or cases[0].estimate):
            out.line()
            out.table(["#", *swept, *headers], rows, left=range(len(swept) + 1))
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
            out.line(f"Trial {entry.number}{f' ({own})' if own else ''} failed: {entry.trial.error}", "red")


def print_tuning(out: Printer, report: Sequence[str]) -> None:
    """The lines to paste are indented."""
    for at, line in enumerate(report):
        text = line.lstrip()
        out.line(text, "bold" if at == 0 else "", indent=line.removesuffix(text))


def print_best(out: Printer, cases: list[Case], swept: list[str]) -> None:
    best = [show_settings({name: case.settings.get(name, "") for name in swept}) for case in cases if case.place == 1]
    if len(best) > 1:
        out.line(
            f"The top {len(best)} rows tie: {'; '.join(best[:_NAMED_TIES])}{'; ...' * (len(best) > _NAMED_TIES)}",
            "bold",
        )
    elif best and len(cases) > 1:
        out.line(f"Best: {best[0]}", "bold")


def _leading_shares(shares: Iterable[tuple[str, float]]) -> str:
    largest = sorted(shares, key=lambda each: -each[1])[:_NAMED_SHARES]
    return ", ".join(f"{name} {units.percent(share)}" for name, share in largest if share >= 0.01)


def _title(finding: Finding) -> str:
    return finding.cause + f" ({finding.where})" * (finding.where != finding.cause)


def print_finding(out: Printer, finding: Finding) -> None:
    out.line(f"{_title(finding)}: {finding.evidence}")
    if finding.line:
        out.line(line_words(finding), "cyan", "  ")
    gain = f" Gain: {gain_words(finding)}." if gain_words(finding) else ""
    out.line(finding.advice + gain + f" No prediction: {finding.withheld}." * bool(finding.withheld), indent="  ")


def print_diagnosis(out: Printer, entry: Entry, job: Job, printed: set[tuple[str, str | None]] | None = None) -> None:
    """`printed` holds the causes and lines that another loader's diagnosis has given, and gains this one's."""
    facts, printed = job.measures(entry), set() if printed is None else printed
    if (
        facts.is_job
        and job.main_loader(entry) is entry
        and (shares := _leading_shares(time_shares(job, entry).items()))
    ):
        out.line(f"The job's time: {shares}")
    if shares := _leading_shares((name, share) for name, share, _ in work_shares(facts)):
        out.line(f"Where the time goes{' in loading' * facts.is_job}: {shares}")
    found = findings_of(entry, job)
    for finding in found:
        if finding.line and (finding.cause, finding.line) in printed:
            out.line(f"{_title(finding)}: as above.")
        else:
            print_finding(out, finding)
    printed |= {(finding.cause, finding.line) for finding in found}
    if not found:
        out.line(undecided(entry))
