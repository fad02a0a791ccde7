"""The summary that `dltui run` and `dltui attach` print."""

from __future__ import annotations

from pathlib import Path

from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.analysis.ranks import latest_of_each_lane, slowest
from dltui.analysis.starvation import WORDS, state_of
from dltui.frameworks.finding import installed
from dltui.model import units
from dltui.report.answer import answer_of
from dltui.report.tables import Printer, print_diagnosis, print_gaps, print_tuning
from dltui.report.verdicts import WITHOUT_A_LOADER
from dltui.session.engines import is_being_written
from dltui.session.reading import Entry, Session

_MOST_ROWS = 24
_HEADERS = (
    "#",
    "rank",
    "loader",
    "workers",
    "calls",
    "samples/s",
    "tokens/s",
    "MB/s",
    "batches/s",
    "state",
    "wait",
    "step",
    "p50",
    "p99",
    "",
)


def _row(job: Job, entry: Entry, ranks: bool, is_slowest: bool) -> list[str]:
    trial, totals = entry.trial, entry.trial.totals()
    p50, p99 = totals.latency.quantiles(0.5, 0.99) if totals.calls else (None, None)
    return [
        str(entry.number),
        str(trial.rank) * ranks,
        trial.loader,
        str(trial.knobs.get("workers", "")),
        units.number(totals.calls) * trial.is_probed,
        units.number(trial.rate),
        units.number(trial.tokens_per_s),
        units.number(trial.bytes_per_s and trial.bytes_per_s / 1e6),
        *(("", "") if trial.is_probed else (units.number(totals.batches_per_s), WORDS[state_of(job, entry)])),
        units.percent(totals.wait_share),
        units.duration(totals.step_ns),
        *map(units.duration, (p50, p99)),
        "slowest" * is_slowest,
    ]


def _without_keys(hint: str) -> str:
    """Outside the dashboard there is no key to press. A reason has been given as a note already."""
    hint = "" if hint.startswith("Cannot") else hint.rpartition(". ")[2]
    return hint.replace("Press i to go", "--level inside goes").replace("; i goes inside", "")


def print_job(out: Printer, session: Session, own_log: Path) -> None:
    entries = session.entries()
    out.line()
    out.line(f"dltui: session {session.folder.name}", "bold")
    for reader in session.readers:
        notes = dict.fromkeys(
            line.text for line in reader.node.log if line.level == "note" and "Tab 5" not in line.text
        )
        if reader.path == own_log and not (reader.node.closed or is_being_written(own_log)):
            notes["The engine stopped before the command did, so figures are missing from there on."] = None
        if reader.node.level:
            notes[f"Level: {reader.node.level}. {_without_keys(reader.node.how_to_see_more)}".strip()] = None
        for note in notes:
            out.line(note)
    print_gaps(out, session.gaps())
    print_tuning(out, next((node.tuning.get("report", []) for node in session.nodes if node.tuning), []))
    if not entries and session.nodes[0].attached:
        return
    if not entries:
        loaders = " or ".join(framework.loader for framework in installed())
        out.line(
            f"No {loaders} was seen. {WITHOUT_A_LOADER} Python older than 3.10, "
            "python -I or -E, a container and a reset PYTHONPATH all keep the probe out."
        )
        return
    job = Job(entries)
    first = job.main_loader()
    is_stalled = any(finding.cause == "stalled" for finding in findings_of(first, job))
    out.line(str(answer_of(job, first, is_stalled)), "bold")
    marked = {entry.number for entry in slowest(entries)}
    shown = sorted(entries, key=lambda entry: entry.number not in marked)[:_MOST_ROWS]
    ranks = len({entry.trial.rank for entry in entries}) > 1
    shown.sort(key=lambda entry: (entry.trial.rank, entry.number))
    rows = [_row(job, entry, ranks, entry.number in marked) for entry in shown]
    out.table(_HEADERS, rows, left=(2, 9, 14), spare=("MB/s", "calls", "p50", "step", "tokens/s", "p99"))
    if len(entries) > len(shown):
        out.line(f"and {len(entries) - len(shown):,} more, in --json or `dltui export`", "dim")
    by_loader: dict[str, Entry] = {}
    for entry in latest_of_each_lane(entries):
        if entry.trial.loader not in by_loader or entry.number in marked:
            by_loader[entry.trial.loader] = entry
    main, printed = first.trial.loader, set[tuple[str, str | None]]()
    for name, entry in sorted(by_loader.items(), key=lambda named: named[0] != main)[:4]:
        out.line()
        out.line(f"rank {entry.trial.rank}, " * ranks + name, "bold")
        print_diagnosis(out, entry, job, printed)
