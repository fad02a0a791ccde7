"""The summary that `dltui run` and `dltui attach` print."""

from __future__ import annotations

from pathlib import Path

from dltui.analysis.job import Job
from dltui.analysis.ranks import slowest
from dltui.analysis.run import Run
from dltui.analysis.srun import inside_srun, is_srun
from dltui.analysis.starvation import WORDS, state_of_job, waits_for_a_rank
from dltui.frameworks.discovery import installed
from dltui.model import units
from dltui.report.figures import cells_of, figures_of
from dltui.report.loop_lines import loop_without_a_loader, print_loop
from dltui.report.restarts import lost_change_words
from dltui.report.run_words import place_words
from dltui.report.tables import Printer, print_findings, print_gaps, print_shares, print_tuning
from dltui.report.verdicts import WITHOUT_A_LOADER
from dltui.report.whole_run import RunVerdict, account_notes, account_words, diagnosed, incident_words, verdict_of
from dltui.session.engines import is_being_written
from dltui.session.node_reader import NodeReader
from dltui.session.reading import Entry, Session
from dltui.session.tuned import last_report

_MOST_ROWS = 24
_MOST_DIAGNOSED = 4
_MOST_INCIDENTS = 5
_WORTH_A_LINE = 0.02
_FIGURES = ("calls", "samples/s", "tokens/s", "MB/s", "batches/s", "state", "wait", "step", "p50", "p99")
_HEADERS = ("#", "rank", "node", "loader", "workers", *_FIGURES, "")
_ON_THE_LEFT = [_HEADERS.index(header) for header in ("node", "loader", "state", "")]
_SPARE = ("MB/s", "calls", "p50", "step", "tokens/s", "p99")


def _row(job: Job, entry: Entry, has_ranks: bool, is_slowest: bool) -> list[str]:
    trial = entry.trial
    cells = cells_of(figures_of(trial))
    cells |= {"#": str(entry.number), "loader": trial.loader, "workers": str(trial.knobs.get("workers", ""))}
    if has_ranks:
        cells["rank"] = str(trial.rank)
    if job.has_several_hosts:
        cells["node"] = entry.node.machine.host
    if trial.is_probed:
        del cells["batches/s"]
    else:
        del cells["calls"]
        cells["state"] = "held up" if waits_for_a_rank(job, entry) else WORDS[state_of_job(job, entry)]
    if entry.is_lost:
        cells[""] = "lost"
    elif is_slowest:
        cells[""] = "slowest"
    return [cells.get(header, "") for header in _HEADERS]


def _notes(reader: NodeReader, own_log: Path | None) -> list[str]:
    node = reader.node
    notes = [line.text for line in node.log if line.level == "note" and not line.is_dashboard_hint]
    if reader.path == own_log and not (node.closed or is_being_written(reader.path)):
        notes.append("The engine stopped before the command did, so figures are missing from there on.")
    if node.level:
        notes.append(f"Level: {node.level}. {node.option_to_see_more}".strip())
    return notes


def _print_table(out: Printer, job: Job, entries: list[Entry], slowest_numbers: set[int], has_ranks: bool) -> None:
    shown = sorted(entries, key=lambda entry: (entry.number not in slowest_numbers, not entry.is_lost))[:_MOST_ROWS]
    shown.sort(key=lambda entry: (entry.trial.rank, entry.number))
    rows = [_row(job, entry, has_ranks, entry.number in slowest_numbers) for entry in shown]
    out.table(_HEADERS, rows, left=_ON_THE_LEFT, spare=_SPARE)
    if len(entries) > len(shown):
        out.line(f"and {len(entries) - len(shown):,} more, in --json or `dltui export`", "dim")


def _print_account(out: Printer, verdict: RunVerdict) -> None:
    out.line(str(verdict.answer), "bold")
    if account := verdict.account:
        out.line(f"The job's time: {account_words(account)}")
        for part in account.parts:
            if part.line and part.share >= _WORTH_A_LINE:
                out.line(f"{part.name}: {place_words(part)}", "cyan", "  ")
        if notes := account_notes(verdict):
            out.line(notes)
    for incident in verdict.incidents[:_MOST_INCIDENTS]:
        out.line(incident_words(incident, verdict.started), "yellow")
        if incident.line:
            out.line(place_words(incident), "cyan", "  ")
    if more := verdict.incidents[_MOST_INCIDENTS:]:
        lost = units.seconds(sum(each.lost_s for each in more))
        out.line(f"and {units.plural(len(more), 'smaller incident')}, which lost {lost}, in `dltui export`", "dim")
    if verdict.unsearched:
        out.line(verdict.unsearched, "dim")


def _print_diagnoses(out: Printer, run: Run, verdict: RunVerdict, has_ranks: bool) -> None:
    printed: set[tuple[str, str | None]] = set()
    for at, entry in enumerate(diagnosed(run)[:_MOST_DIAGNOSED]):
        out.line()
        out.line(f"{run.job.place_of(entry)}, {entry.trial.loader}" if has_ranks else entry.trial.loader, "bold")
        title = "Where the time goes in loading"
        if at == 0 and verdict.account:
            title += f" (waited for in {units.percent(verdict.account.loading_share)} of the run)"
        print_shares(out, title, run.job.measures(entry))
        findings = verdict.findings if at == 0 else run.findings_of(entry)
        print_findings(out, entry, run.job, findings, printed)


def print_job(out: Printer, session: Session, own_log: Path | None) -> None:
    entries = session.entries()
    out.line()
    out.line(f"dltui: session {session.folder.name}", "bold")
    current = set(map(id, session.last_start))
    readers = [reader for reader in session.readers if id(reader.node) in current or reader.path == own_log]
    for note in dict.fromkeys(note for reader in readers for note in _notes(reader, own_log)):
        out.line(note)
    print_gaps(out, session.gaps())
    print_tuning(out, last_report(session.last_start))
    loop = loop_without_a_loader(session)
    if loop:
        print_loop(out, loop)
    has_lines = bool(loop and loop["lines"])
    if not entries and (session.nodes[0].attached or has_lines):
        return
    if not entries:
        loaders = " or ".join(framework.loader for framework in installed())
        out.line(
            f"No {loaders} was seen. {WITHOUT_A_LOADER} Python older than 3.10, "
            "python -I or -E, a container and a reset PYTHONPATH all keep the probe out."
        )
        if is_srun(session.nodes[0]):
            out.line(f"srun may have started it on other nodes. Use `{inside_srun(session.nodes[0])}`.")
        return
    run = Run(entries)
    if lost_change := lost_change_words(run.live):
        out.line(lost_change, "yellow")
    verdict = verdict_of(run)
    if verdict and (verdict.findings or not has_lines):
        _print_account(out, verdict)
        slowest_numbers = {entry.number for entry in slowest(run.job.entries)}
        has_ranks = len({entry.trial.rank for entry in entries}) > 1
        _print_table(out, run.job, run.job.last_start, slowest_numbers, has_ranks)
        _print_diagnoses(out, run, verdict, has_ranks)
