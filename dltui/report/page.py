"""What a page for a colleague says. Markdown and HTML only dress it."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from dltui.analysis.attribution import work_shares
from dltui.analysis.findings import Finding, findings_of, undecided
from dltui.analysis.intervals import ratio
from dltui.analysis.job import Job
from dltui.analysis.measures import lacks_records
from dltui.analysis.run import Run
from dltui.analysis.sweep_ranking import Case, cases_of, ranked, varying_knobs
from dltui.model import units
from dltui.model.errors import UsageError
from dltui.model.knobs import show_settings
from dltui.report.figures import cells_of, figures_of
from dltui.report.run_words import part_words, place_words
from dltui.report.subjects import subjects
from dltui.report.whole_run import RunVerdict, diagnosed, verdict_of
from dltui.session.gaps import Gap
from dltui.session.history import is_in_the_part
from dltui.session.reading import Entry, Session
from dltui.session.state import Node, Trial

_MOST_ROWS = 40
_MOST_PARTS = 8
_MOST_DIAGNOSED = 4
_LEAST_SHARE = 0.005
_COLUMNS = ("samples/s", "batches/s", "tokens/s", "padding", "MB/s", "wait", "p50", "p99", "cores", "memory", "promise")


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]
    """The first column is text, and the others are figures."""


@dataclass(frozen=True)
class Share:
    """A row of a bar chart."""

    name: str
    share: float
    seconds: float | None = None
    line: str = ""


@dataclass(frozen=True)
class Diagnosis:
    loader: str
    """It is empty if the page has only one."""
    findings: list[Finding]
    undecided: str
    """What to say if there are no findings."""


@dataclass(frozen=True)
class Page:
    title: str
    subjects: list[str]
    """What was read, decoded and passed over, where the source says so."""
    about: str
    part: str
    """A sentence, if this is only a part of the session."""
    gaps: list[str]
    verdict: RunVerdict | None
    """None for a profile."""
    account: list[Share]
    diagnoses: list[Diagnosis]
    """The main loader's comes first."""
    change: list[str]
    """Sentences on before and after; empty if nothing was changed."""
    before_and_after: Table | None
    focus: Entry
    """The trial whose own figures are charted."""
    job: Job
    """The one that `focus` is judged in."""
    has_ranks: bool
    shares: list[Share]
    trials: Table
    tuning: list[str]

    @property
    def shares_title(self) -> str:
        if self.verdict is None:
            return "Where the time goes"
        if loader := self.diagnoses[0].loader:
            return f"Where the time goes in loading: {loader}"
        return "Where the time goes in loading"


def _cells(case: Case) -> dict[str, str]:
    """The rates are the mean of the repeats, and the other figures are those of the last."""
    trial = (case.measured or case.entries)[-1].trial
    figures, estimate = figures_of(trial), case.estimate
    if estimate and figures.samples_per_s:
        scale = estimate.value / figures.samples_per_s
        figures = replace(
            figures,
            tokens_per_s=figures.tokens_per_s and figures.tokens_per_s * scale,
            bytes_per_s=figures.bytes_per_s and figures.bytes_per_s * scale,
        )
    cells = cells_of(figures) | {"samples/s": "", "promise": trial.promise or ""}
    if estimate:
        cells["samples/s"] = f"{units.number(estimate.value)} {units.margin(estimate.margin)}".strip()
    elif trial.error:
        cells["samples/s"] = "failed"
    if trial.is_probed:
        cells["batches/s"] = ""
    return cells


def _table(first: str, rows: list[tuple[str, Case]]) -> Table:
    labelled = [(label, _cells(case)) for label, case in rows]
    shown = [name for name in _COLUMNS if any(cells[name] not in ("", units.ABSENT) for _, cells in labelled)]
    return Table([first, *shown], [[label, *(cells[name] for name in shown)] for label, cells in labelled])


def _samples_in_an_epoch(trial: Trial) -> float | None:
    totals = trial.totals()
    calls = trial.epoch_calls or (trial.position and trial.position.length)
    if calls and totals.calls:
        return calls * totals.samples / totals.calls
    return totals.epochs.mean_s and trial.rate and totals.epochs.mean_s * trial.rate


def _change(before: Case, after: Case) -> list[str]:
    if before is after or not (before.ranked_rate and after.ranked_rate and before.estimate and after.estimate):
        return []
    gain, changed = ratio(before.ranked_rate, after.ranked_rate), varying_knobs([before.settings, after.settings])
    what = show_settings({name: after.settings[name] for name in changed if name in after.settings})
    is_by_tokens = before.ranked_rate.value != before.estimate.value
    if is_by_tokens:
        does = f"gives {gain.value:.2f} times the tokens a second"
    else:
        does = f"runs {gain.value:.2f} times as fast"
    if gain.interval:
        does += " (95% interval {:.2f} to {:.2f})".format(*gain.interval)
    lines = [f"With {what} it {does}."]
    if gain.verdict == "unclear":
        return [*lines, "That is within the noise."]
    sizes = [
        next(filter(None, (_samples_in_an_epoch(each.trial) for each in case.measured)), None)
        for case in (before, after)
    ]
    if before.entries[0].trial.source == after.entries[0].trial.source:
        sizes = [each or next(filter(None, sizes), None) for each in sizes]
    if sizes[0] and sizes[1]:
        old, new = sizes[0] / before.estimate.value, sizes[1] / after.estimate.value
        difference = f"{units.seconds(abs(old - new))} {'saved' if new < old else 'lost'} per epoch"
        lines.append(f"An epoch takes {units.seconds(new)} in place of {units.seconds(old)}: {difference}.")
    return lines


def _after(cases: list[Case]) -> Case:
    """A tuner's pick, a sweep's best, or the settings that were in force last."""
    node = cases[0].entries[0].node
    best = node.tuning and node.tuning.get("best")
    picked = [case for case in cases if case.knobs == best and node.mode == "tune"]
    if picked:
        return picked[0]
    if node.mode in ("bench", "tune"):
        return max(cases, key=lambda case: case.ranked_rate.value if case.ranked_rate else 0)
    return max(cases, key=lambda case: case.measured[-1].number)


def _label(case: Case, swept: list[str], is_job: bool, has_ranks: bool) -> str:
    trial = case.entries[0].trial
    known = case.knobs if is_job else case.settings
    words = []
    if has_ranks:
        words.append(f"rank {trial.rank}")
    if is_job:
        words.append(trial.loader)
    words.append(show_settings({name: case.settings[name] for name in swept if name in known}))
    return " ".join(words).strip() or trial.source


def trials_table(entries: list[Entry], mode: str) -> Table:
    cases = ranked(entries) if mode == "bench" else cases_of(entries)
    swept = varying_knobs(case.settings for case in cases)
    has_ranks = len({each.trial.rank for each in entries}) > 1
    return _table("trial", [(_label(case, swept, mode == "run", has_ranks), case) for case in cases[:_MOST_ROWS]])


def _about(node: Node, session_name: str) -> str:
    if node.lost_its_header:
        return session_name
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(node.started))
    cores, memory = units.plural(node.machine.cores, "core"), units.size(node.machine.memory)
    return " · ".join((started, node.machine.host, cores, memory, session_name))


def _shares(job: Job, entry: Entry) -> list[Share]:
    shares = [Share(name, share) for name, share, _ in work_shares(job.measures(entry)) if share >= _LEAST_SHARE]
    return sorted(shares, key=lambda each: -each.share)[:_MOST_PARTS]


def _main_loader(job: Job, entries: list[Entry]) -> Entry:
    """In a profile, that is the loader which was measured last."""
    measured = [each for each in entries if each.trial.rate]
    if measured and entries[0].node.mode != "run":
        return job.main_loader(measured[-1])
    return job.main_loader()


def _can_be_ordered(job: Job, main: Entry, gaps: list[Gap]) -> bool:
    """Which trial came first, last or fastest cannot be told unless all are known well."""
    if any(gap.touches_figures and gap.end_s is None for gap in gaps):
        return False
    if any(each.trial.lost_its_start or each.trial.lost_its_end for each in job.entries):
        return False
    return not any(map(lacks_records, job.trials_of(main)))


def _account(verdict: RunVerdict | None) -> list[Share]:
    if not (verdict and verdict.account):
        return []
    parts = [part for part in verdict.account.parts if part.share >= _LEAST_SHARE]
    return [Share(part.name, part.share, part.seconds, place_words(part)) for part in parts]


def _diagnoses_of_job(run: Run, verdict: RunVerdict) -> list[Diagnosis]:
    """The same as the printed summary's."""
    entries, diagnoses = diagnosed(run)[:_MOST_DIAGNOSED], []
    for at, entry in enumerate(entries):
        findings = verdict.findings if at == 0 else run.findings_of(entry)
        loader = ""
        if verdict.ranks > 1:
            loader = f"rank {entry.trial.rank}, {entry.trial.loader}"
        elif len(entries) > 1:
            loader = entry.trial.loader
        diagnoses.append(Diagnosis(loader, findings, "" if findings else undecided(entry, run.job)))
    return diagnoses


def _diagnosis_of_profile(job: Job, entry: Entry) -> Diagnosis:
    if findings := findings_of(entry, job):
        return Diagnosis("", findings, "")
    return Diagnosis("", [], entry.trial.error or undecided(entry))


def page_of(session: Session, gaps: list[Gap] | None = None) -> Page:
    if gaps is None:
        gaps = session.gaps()
    if not (entries := list(filter(is_in_the_part, session.entries()))):
        raise UsageError(f"{session.folder.name} has no trial to report on")
    job = Job(entries)
    focus = main = _main_loader(job, entries)
    node = main.node
    change: list[str] = []
    before_and_after = None
    if cases := [case for case in cases_of(job.trials_of(main)) if case.measured]:
        before, after = cases[0], _after(cases)
        focus = after.measured[-1]
        if _can_be_ordered(job, main, gaps) and (change := _change(before, after)):
            before_and_after = _table("", [("before", before), ("after", after)])
    tuning = []
    if node.tuning:
        tuning = [str(line) for line in node.tuning.get("report", [])]
    if change:
        del tuning[:1]  # That line gives the gain once more, from fewer of the trials.
    run = Run(session.entries())
    if verdict := verdict_of(run):
        job, focus = run.job, verdict.entry
        diagnoses = _diagnoses_of_job(run, verdict)
    else:
        diagnoses = [_diagnosis_of_profile(job, focus)]
    return Page(
        title=node.command if node.mode == "run" and node.command else focus.trial.source,
        subjects=subjects(entries, only_told=True),
        about=_about(node, session.folder.name),
        part=part_words(session),
        gaps=list(map(str, gaps)),
        verdict=verdict,
        account=_account(verdict),
        diagnoses=diagnoses,
        change=change,
        before_and_after=before_and_after,
        focus=focus,
        job=job,
        has_ranks=len({each.trial.rank for each in entries}) > 1,
        shares=_shares(job, focus),
        trials=trials_table(entries, node.mode),
        tuning=tuning,
    )
