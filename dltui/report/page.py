"""What a page for a colleague says. Markdown and HTML only dress it."""

from __future__ import annotations

import time
from dataclasses import dataclass

from dltui.analysis.attribution import work_shares
from dltui.analysis.findings import Finding, findings_of, undecided
from dltui.analysis.intervals import ratio
from dltui.analysis.job import Job
from dltui.analysis.measures import lacks_records
from dltui.analysis.sweep_ranking import Case, cases_of, ranked, varying_knobs
from dltui.model import units
from dltui.model.errors import UsageError
from dltui.model.knobs import show_settings
from dltui.report.subjects import subjects
from dltui.session.gaps import Gap
from dltui.session.reading import Entry, Session
from dltui.session.state import Trial

_MOST_ROWS, _MOST_PARTS = 40, 8


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]
    """The first column is text, and the others are figures."""


@dataclass(frozen=True)
class Chart:
    title: str
    points: list[tuple[float, float, float]]
    """Start, end and value."""
    top: str
    """The highest value, in words."""


@dataclass(frozen=True)
class Page:
    title: str
    subjects: list[str]
    """What was read, decoded and passed over, where the source says so."""
    about: str
    gaps: list[str]
    findings: list[Finding]
    undecided: str
    change: list[str]
    """Sentences on before and after; empty if nothing was changed."""
    before_and_after: Table | None
    charts: list[Chart]
    shares: list[tuple[str, float]]
    trials: Table
    tuning: list[str]


def _figures(case: Case) -> dict[str, str]:
    trial = (case.measured or case.entries)[-1].trial
    totals, estimate = trial.totals(), case.estimate
    scale = estimate.value / trial.rate if estimate and trial.rate else 1  # from the last repeat to their mean
    p50, p99 = totals.latency.quantiles(0.5, 0.99) if totals.calls else (None, None)
    return {
        "samples/s": f"{units.number(estimate.value)} {units.margin(estimate.margin)}".strip()
        if estimate
        else "failed" * bool(trial.error),
        "batches/s": "" if trial.is_probed else units.number(totals.batches_per_s),
        "tokens/s": units.number(trial.tokens_per_s and trial.tokens_per_s * scale),
        "padding": units.percent(totals.padding_share if trial.tokens_per_s else None),
        "MB/s": units.number(trial.bytes_per_s and trial.bytes_per_s * scale / 1e6),
        "wait": units.percent(totals.wait_share),
        "p50": units.duration(p50),
        "p99": units.duration(p99),
        "cores": units.number(totals.cpu_cores),
        "memory": units.size(trial.memory_peak),
        "promise": trial.promise or "",
    }


def _table(first: str, rows: list[tuple[str, Case]]) -> Table:
    figures = [_figures(case) for _, case in rows]
    shown = [name for name in figures[0] if any(each[name] not in ("", units.ABSENT) for each in figures)]
    return Table(
        [first, *shown],
        [[label, *(each[name] for name in shown)] for (label, _), each in zip(rows, figures, strict=True)],
    )


def _samples_in_an_epoch(trial: Trial) -> float | None:
    totals = trial.totals()
    calls = trial.epoch_calls or (trial.position and trial.position.length)
    if calls and totals.calls:
        return calls * totals.samples / totals.calls
    return totals.epochs.mean_s and trial.rate and totals.epochs.mean_s * trial.rate


def _change(before: Case, after: Case) -> list[str]:
    if before is after or not (before.merit and after.merit and before.estimate and after.estimate):
        return []
    gain, changed = ratio(before.merit, after.merit), varying_knobs([before.settings, after.settings])
    what = show_settings({name: after.settings[name] for name in changed if name in after.settings})
    spread = " (95% interval {:.2f} to {:.2f})".format(*gain.interval) if gain.interval else ""
    by_tokens = before.merit.value != before.estimate.value
    does = f"gives {gain.value:.2f} times the tokens a second" if by_tokens else f"runs {gain.value:.2f} times as fast"
    lines = [f"With {what} it {does}{spread}."]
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
    if picked or node.mode in ("bench", "tune"):
        return (picked or sorted(cases, key=lambda case: -case.merit.value if case.merit else 0))[0]
    return max(cases, key=lambda case: case.measured[-1].number)


def _charts(entry: Entry) -> list[Chart]:
    series, charts = entry.node.charts.get(entry.trial.loader_key, {}), []
    for name, title, words in (
        ("throughput", "Samples a second", units.number),
        ("batches", "Batches a second", units.number),
        ("latency", "Median latency of a call", units.duration),
        ("cpu", "Cores in use", units.number),
    ):
        if name in series and (points := [(each[0], each[1], each[2]) for each in series[name].since(0)]):
            charts.append(Chart(title, points, words(max(value for *_, value in points))))
    return charts


def page_of(session: Session, gaps: list[Gap] | None = None) -> Page:
    gaps = session.gaps() if gaps is None else gaps
    if not (entries := session.entries()):
        raise UsageError(f"{session.folder.name} has no trial to report on")
    job = Job(entries)
    probed = [each for each in entries if each.trial.rate]
    main = job.main_loader(probed[-1] if probed and entries[0].node.mode != "run" else None)
    own = [case for case in cases_of(job.trials_of(main)) if case.measured]
    after = _after(own) if own else None
    focus, node = after.measured[-1] if after else main, main.node
    # Which trial came first, last or fastest cannot be told unless all are known well.
    is_cut_off = any(gap.touches_figures and gap.end_s is None for gap in gaps)
    is_known = not (is_cut_off or any(map(lacks_records, job.trials_of(main))))
    is_known = is_known and not any(each.trial.lost_its_start or each.trial.lost_its_end for each in entries)
    change = _change(own[0], after) if after and is_known else []
    cases = ranked(entries) if node.mode == "bench" else cases_of(entries)
    swept, ranks = varying_knobs(case.settings for case in cases), len({each.trial.rank for each in entries}) > 1

    def label(case: Case) -> str:
        trial = case.entries[0].trial
        settings = show_settings(
            {
                name: case.settings[name]
                for name in swept
                if name in case.settings and (name in case.knobs or node.mode != "run")
            }
        )
        return (
            f"{f'rank {trial.rank} ' * ranks}{trial.loader * (node.mode == 'run')} {settings}".strip() or trial.source
        )

    machine, findings = node.machine, findings_of(focus, job)
    facts = (machine.host, units.plural(machine.cores, "core"), units.size(machine.memory), session.folder.name)
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(node.started))
    shares = sorted(((name, share) for name, share, _ in work_shares(job.measures(focus))), key=lambda each: -each[1])
    return Page(
        title=node.command if node.mode == "run" and node.command else focus.trial.source,
        subjects=subjects(entries, only_told=True),
        about=session.folder.name if node.lost_its_header else " · ".join((started, *facts)),
        gaps=list(map(str, gaps)),
        findings=findings,
        undecided="" if findings else focus.trial.error or undecided(focus),
        change=change,
        before_and_after=_table("", [("before", own[0]), ("after", after)]) if change and after else None,
        charts=_charts(focus),
        shares=[each for each in shares[:_MOST_PARTS] if each[1] >= 0.005],
        trials=_table("trial", [(label(case), case) for case in cases[:_MOST_ROWS]]),
        # Its first line gives the gain once more, from fewer of the trials.
        tuning=[str(line) for line in (node.tuning or {"best": None}).get("report", [])][bool(change) :],
    )
