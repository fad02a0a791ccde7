"""The summary that `dltui run` and `dltui attach` print."""

from __future__ import annotations

from pathlib import Path

from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.analysis.ranks import latest_of_each_lane, slowest
from dltui.analysis.starvation import WORDS, state_of_job
from dltui.frameworks.discovery import installed
from dltui.report.answer import answer_of
from dltui.report.figures import cells_of, figures_of
from dltui.report.tables import Printer, print_diagnosis, print_gaps, print_tuning
from dltui.report.verdicts import WITHOUT_A_LOADER
from dltui.session.engines import is_being_written
from dltui.session.node_reader import NodeReader
from dltui.session.reading import Entry, Session

_MOST_ROWS = 24
_MOST_DIAGNOSED = 4
_FIGURES = ("calls", "samples/s", "tokens/s", "MB/s", "batches/s", "state", "wait", "step", "p50", "p99")
_HEADERS = ("#", "rank", "loader", "workers", *_FIGURES, "")
_ON_THE_LEFT = [_HEADERS.index(header) for header in ("loader", "state", "")]
_SPARE = ("MB/s", "calls", "p50", "step", "tokens/s", "p99")


def _row(job: Job, entry: Entry, has_ranks: bool, is_slowest: bool) -> list[str]:
    trial = entry.trial
    cells = cells_of(figures_of(trial))
    cells |= {"#": str(entry.number), "loader": trial.loader, "workers": str(trial.knobs.get("workers", ""))}
    if has_ranks:
        cells["rank"] = str(trial.rank)
    if trial.is_probed:
        del cells["batches/s"]
    else:
        del cells["calls"]
        cells["state"] = WORDS[state_of_job(job, entry)]
    if is_slowest:
        cells[""] = "slowest"
    return [cells.get(header, "") for header in _HEADERS]


def _notes(reader: NodeReader, own_log: Path) -> list[str]:
    node = reader.node
    notes = [line.text for line in node.log if line.level == "note" and not line.is_dashboard_hint]
    if reader.path == own_log and not (node.closed or is_being_written(own_log)):
        notes.append("The engine stopped before the command did, so figures are missing from there on.")
    if node.level:
        notes.append(f"Level: {node.level}. {node.option_to_see_more}".strip())
    return list(dict.fromkeys(notes))


def _print_table(out: Printer, job: Job, entries: list[Entry], slowest_numbers: set[int], has_ranks: bool) -> None:
    shown = sorted(entries, key=lambda entry: entry.number not in slowest_numbers)[:_MOST_ROWS]
    shown.sort(key=lambda entry: (entry.trial.rank, entry.number))
    rows = [_row(job, entry, has_ranks, entry.number in slowest_numbers) for entry in shown]
    out.table(_HEADERS, rows, left=_ON_THE_LEFT, spare=_SPARE)
    if len(entries) > len(shown):
        out.line(f"and {len(entries) - len(shown):,} more, in --json or `dltui export`", "dim")


def _print_diagnoses(out: Printer, job: Job, entries: list[Entry], slowest_numbers: set[int], has_ranks: bool) -> None:
    """Each loader is diagnosed on its slowest rank, and the main loader comes first."""
    by_loader: dict[str, Entry] = {}
    for entry in latest_of_each_lane(entries):
        if entry.trial.loader not in by_loader or entry.number in slowest_numbers:
            by_loader[entry.trial.loader] = entry
    main = job.main_loader().trial.loader
    printed: set[tuple[str, str | None]] = set()
    for name in sorted(by_loader, key=lambda name: name != main)[:_MOST_DIAGNOSED]:
        entry = by_loader[name]
        out.line()
        out.line(f"rank {entry.trial.rank}, {name}" if has_ranks else name, "bold")
        print_diagnosis(out, entry, job, printed)


def print_job(out: Printer, session: Session, own_log: Path) -> None:
    entries = session.entries()
    out.line()
    out.line(f"dltui: session {session.folder.name}", "bold")
    for reader in session.readers:
        for note in _notes(reader, own_log):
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
    slowest_numbers = {entry.number for entry in slowest(entries)}
    has_ranks = len({entry.trial.rank for entry in entries}) > 1
    _print_table(out, job, entries, slowest_numbers, has_ranks)
    _print_diagnoses(out, job, entries, slowest_numbers, has_ranks)
