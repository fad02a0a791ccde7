"""Building snapshots from a session's state."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from dltui.analysis.attribution import work_shares
from dltui.analysis.comparison import Side, compare
from dltui.analysis.findings import Finding, findings_of, undecided
from dltui.analysis.intervals import Estimate, ratio, throughput
from dltui.analysis.job import Job
from dltui.analysis.ranks import latest_of_each_lane, slowest
from dltui.analysis.starvation import state_of_job, waits_for_a_rank
from dltui.analysis.tuning import can_be_tuned
from dltui.model.errors import UsageError
from dltui.model.knobs import Knob
from dltui.report.answer import Answer, answer_of
from dltui.report.figures import cells_of, figures_of
from dltui.report.loop_lines import loop_without_a_loader
from dltui.report.summary import trial_summary
from dltui.report.verdicts import comparison_lines
from dltui.session.reading import Entry, Session
from dltui.session.series import Point
from dltui.session.tuned import last_tuned, newer_notice
from dltui.ui.all_ranks import TotalChart, total_of
from dltui.ui.default_focus import DefaultFocus
from dltui.ui.moments import Moments, steps_of
from dltui.ui.outlook import Outlook
from dltui.ui.snapshot import Focus, Snapshot, TrialRow
from dltui.ui.tab_data import Subject, TabData
from dltui.ui.whole_run import Final

_WINDOW_S = 120
_WITH_WHAT_CAME_BEFORE = 1.25  # The charts show an incident, and a quarter as much of the time before it.
_MOST_NEW_ROWS = 64
_STEADY_S = 2.0
_CALM_VERDICT_S = 5.0


@dataclass
class Choices:
    """What the user has asked to see."""

    loader_key: str | None = None
    tab_data: TabData[Any] | None = None
    """What the shown tab needs. That of the other tabs is not worked out."""
    whole_session: bool | None = None
    """Until the user has chosen, the charts show the whole session when the verdict covers it."""
    charts_from: float | None = None
    """A moment that the charts must reach back to, such as the start of the incident that is shown."""
    compared: tuple[int, ...] = ()
    pending: Mapping[str, Any] = field(default_factory=dict)
    """Settings that have been chosen, and are not in force yet."""

    @property
    def is_live(self) -> bool:
        """Whether the shown tab follows the session at the full rate."""
        return self.tab_data is not None and self.tab_data.is_live


class _KeptRow(NamedTuple):
    entry: Entry
    row: TrialRow
    t: float
    """When it was made, on its machine's clock."""

    def may_stand_for(self, entry: Entry) -> bool:
        """Whether nothing but its figures can have changed."""
        if self.entry.trial is not entry.trial or self.row.is_lost != entry.is_lost:
            return False
        return self.row.status == entry.trial.status and (entry.trial.is_over or self.row.estimate is not None)


class SnapshotBuilder:
    def __init__(self) -> None:
        self._kept_rows: dict[int, _KeptRow] = {}
        self._shown: tuple[Finding, ...] = ()
        self._shown_for = 0
        self._confirmed_at = 0.0
        self._outlook = Outlook()
        self._default_focus = DefaultFocus()
        self._total_chart = TotalChart()
        self._analysed: Focus | None = None
        self._analysed_for: object = None
        self._analysed_at = 0.0
        self._declared: tuple[object, tuple[Knob, ...]] = None, ()

    def build(self, session: Session, choices: Choices, final: Final | None = None) -> Snapshot:
        """With `final`, the verdict and the figures are those of the whole run, and not of its last minutes."""
        entries = final.job.entries if final else session.entries()
        if not session.nodes:
            return Snapshot(name=session.folder.name)
        latest = latest_of_each_lane(entries)
        entry = next((each for each in latest if each.trial.loader_key == choices.loader_key), None)
        job = final.job if final else Job(entries)
        entry = entry or self._default_focus.choose(job, latest)
        slowest_entries = slowest(entries)
        rows = self._rows(entries, shown=[*slowest_entries, *filter(None, [entry])])
        loaders = sorted((rows[each.number - 1] for each in latest), key=lambda row: row.rank)
        node = entry.node if entry else session.nodes[0]
        is_zoomed_out = choices.whole_session
        if is_zoomed_out is None:
            is_zoomed_out = final is not None
        window_s = node.t if is_zoomed_out else _window_s(node.t, choices.charts_from)
        since = node.t - 2.5 * window_s
        focus = total = None
        series = {f"gpu/{index}": each.since(since) for index, each in node.gpu_series.items()}
        own: list[Entry] = []
        steps: tuple[Point, ...] = ()
        if entry:
            focus = self._focus(entry, rows[entry.number - 1], job, choices, final)
            series |= {name: each.since(since) for name, each in node.charts.get(entry.trial.loader_key, {}).items()}
            session.keep_charts_of(node)
            own, steps = job.trials_of(entry), steps_of(job.main_loader(entry))
            ranks = job.ranks(entry).entries
            total = total_of(ranks, rows, job.world(entry).size)
            if total and total.is_charted:
                series["throughput"] = self._total_chart.points(entry, ranks, since)
        tuned = last_tuned(session.nodes) or node
        return Snapshot(
            name=session.folder.name,
            mode=node.mode,
            command=node.command,
            t=node.t,
            machine=node.machine,
            system=node.system,
            activity=tuned.activity,
            tuning=tuned.tuning,
            notice=newer_notice(node, tuned),
            refusal=node.refusal,
            exit_status=node.exit_status,
            attached=node.attached,
            level=node.level,
            how_to_see_more=node.how_to_see_more,
            seen_loop=loop_without_a_loader(session),
            job_ended=node.job_ended,
            log=tuple(node.log),
            trials=tuple(rows),
            loaders=tuple(loaders),
            slowest_loaders=frozenset(each.trial.loader_key for each in slowest_entries),
            focus=focus,
            series=series,
            total=total,
            window_s=window_s,
            is_zoomed_out=is_zoomed_out,
            dataset_since=0 if node.mode == "run" else _dataset_since(own),
            moments=Moments(node.started, steps),
            comparison=_comparison([entries[number - 1] for number in choices.compared if number <= len(entries)]),
            marks=tuple((each.trial.began, each.number) for each in own[1:]),
        )

    def _drop_old_rows(self, entries: list[Entry], shown: list[Entry]) -> None:
        """A row's figures are those of its whole trial, and change slowly. So of very many, only the oldest go."""
        kept = ((each, self._kept_rows.get(each.number)) for each in entries)
        self._kept_rows = {each.number: its for each, its in kept if its and its.may_stand_for(each)}
        running = [each for each in self._kept_rows.values() if not each.entry.trial.is_over]
        oldest = heapq.nlargest(_MOST_NEW_ROWS, running, key=lambda each: each.entry.node.t - each.t)
        for entry in (*shown, *(each.entry for each in oldest)):
            if not entry.trial.is_over:
                self._kept_rows.pop(entry.number, None)

    def _rows(self, entries: list[Entry], shown: list[Entry]) -> list[TrialRow]:
        self._drop_old_rows(entries, shown)
        rows, measured = [], dict[str, TrialRow]()
        job = Job(entry for entry in entries if not entry.trial.is_probed)
        for entry in entries:
            if entry.number not in self._kept_rows:
                made = _row(entry, measured.get(entry.trial.loader_key), job)
                self._kept_rows[entry.number] = _KeptRow(entry, made, entry.node.t)
            row = self._kept_rows[entry.number].row
            if row.estimate and row.status != "failed":
                measured[row.loader_key] = row
            rows.append(row)
        return rows

    def _focus(self, entry: Entry, row: TrialRow, job: Job, choices: Choices, final: Final | None) -> Focus:
        """The verdict of a calm session rests on minutes, so it is worked out only every few seconds."""
        trial, node = entry.trial, entry.node
        trouble = len(trial.failures), len(trial.sample_faults), trial.status, node.closed, node.job_ended
        is_stuck = any(each.trial.waiting_since or each.trial.stepping_since for each in job.ranks(entry).entries)
        needed = choices.tab_data  # The drawing thread may change it meanwhile.
        phase = trial.course.pace.usual.since
        about = id(trial), needed, dict(choices.pending), trouble, is_stuck, id(final), phase, job.world(entry)
        is_fresh = about == self._analysed_for and 0 <= node.t - self._analysed_at < _CALM_VERDICT_S
        is_due = not is_fresh
        if final is None:
            is_due = is_due or is_stuck or not node.is_calm
        if self._analysed is None or is_due:
            self._analysed = self._analyse(entry, row, job, choices, final)
            self._analysed_for, self._analysed_at = about, node.t
        if needed and (needed.is_live or needed not in self._analysed.tab_data):
            judged = final.verdict.entry if final else entry
            data = needed.compute(Subject(entry, job, self._analysed.findings, judged))
            self._analysed = replace(self._analysed, tab_data={needed: data})
        return replace(
            self._analysed,
            row=row,
            buckets=tuple(trial.totals().latency.buckets.items()),
            levels=dict(trial.levels),
            processes=tuple((trial.is_over and trial.last_with_workers) or trial.processes),
            order_points=tuple(trial.order_points),
            lanes=dict(node.lanes.get(trial.loader_key, {})),
        )

    def _analyse(self, entry: Entry, row: TrialRow, job: Job, choices: Choices, final: Final | None) -> Focus:
        trial = entry.trial
        if self._declared[0] is not trial.declared:
            self._declared = trial.declared, trial.declared_knobs()
        forecasts = self._outlook.forecasts(entry)
        answer: Answer | None = None
        if final:
            verdict = final.verdict
            found, shown = verdict.findings, tuple(verdict.findings)
            answer, why_none = verdict.answer, verdict.undecided
        else:
            found = findings_of(entry, job, forecasts)
            shown = self._steadied(entry, tuple(found))
            why_none = "" if found else undecided(entry, job)
            if entry.node.mode == "run":
                answer = answer_of(job, entry, is_stalled=any(finding.cause == "stalled" for finding in shown))
        return Focus(
            row=row,
            summary=trial_summary(entry, found, job),
            detail=trial.detail,
            reading=trial.reading,
            progress=trial.progress,
            cores=trial.cores or entry.node.machine.cores,
            declared=self._declared[1],
            flow=trial.flow,
            own_settings=trial.traits.get("settings", {}),
            unexposed=trial.traits.get("unexposed", ""),
            can_be_tuned=can_be_tuned(entry),
            failures=tuple(trial.failures),
            slowest=tuple(trial.slowest),
            stacks=dict(trial.stacks),
            findings=shown,
            undecided=why_none,
            work_shares=tuple(work_shares(job.measures(entry))),
            judged_since=None if final else trial.recent_since,
            wait_share=trial.recent().wait_share,
            code=dict(trial.code),
            outlooks=self._outlook.of_settings(job, entry, self._declared[1], choices.pending),
            answer=answer,
        )

    def _steadied(self, entry: Entry, found: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """The leading finding changes only once another has led for a while, so that the verdict does not flicker."""
        t = entry.node.t
        agrees = [each.cause for each in found[:1]] == [each.cause for each in self._shown[:1]]
        afresh = entry.number != self._shown_for or entry.trial.is_over or not self._shown
        if afresh or agrees or not 0 <= t - self._confirmed_at < _STEADY_S:
            self._shown = found
            self._shown_for = entry.number
            self._confirmed_at = t
        return self._shown


def _window_s(t: float, charts_from: float | None) -> float:
    wanted_s: float = _WINDOW_S
    if charts_from is not None:
        wanted_s = max(wanted_s, _WITH_WHAT_CAME_BEFORE * (t - charts_from))
    return min(t, wanted_s)


def _dataset_since(trials: list[Entry]) -> float:
    """When the last of these trials began that loads something else than the one before it."""
    pairs = pairwise(each.trial for each in trials)
    return max((new.began for old, new in pairs if new.source != old.source), default=0)


def _comparison(marked: list[Entry]) -> tuple[str, ...]:
    if len(marked) < 2:
        return ()
    sides = (Side(f"Trial {each.number}", [trial_summary(each, ())], asdict(each.node.machine)) for each in marked)
    try:
        return tuple(comparison_lines(compare(*sides)))
    except UsageError as error:
        return (f"{error}.",)


def _as_in_a_summary(estimate: Estimate) -> Estimate:
    """`dltui compare` knows only a trial's interval. A gain on screen must get the same verdict."""
    return Estimate.from_interval(estimate.value, estimate.interval, estimate.stolen)


def _gain(row: TrialRow, baseline: TrialRow) -> Estimate | None:
    """None if the trial failed, or if the two do not count the same thing."""
    if row.status == "failed" or row.kind != baseline.kind:
        return None
    if bool(row.figures.tokens_per_s) != bool(baseline.figures.tokens_per_s):
        return None
    if not (baseline.judged_rate and row.judged_rate):
        return None
    return ratio(_as_in_a_summary(baseline.judged_rate), _as_in_a_summary(row.judged_rate))


def _row(entry: Entry, baseline: TrialRow | None, job: Job) -> TrialRow:
    """`job` holds the trials that are seen from outside."""
    trial = entry.trial
    figures = figures_of(trial)
    estimate = judged_rate = throughput(trial)
    if figures.tokens_per_s:
        judged_rate = throughput(trial, by_tokens=True)
    row = TrialRow(
        number=entry.number,
        loader_key=trial.loader_key,
        rank=trial.rank,
        loader=trial.loader,
        source=trial.source,
        portable=trial.portable,
        kind=trial.kind,
        status=trial.status,
        error=trial.error,
        download=trial.download,
        knobs=trial.knobs,
        given=trial.given,
        promise=trial.promise,
        estimate=estimate,
        gain=None,
        baseline=None,
        figures=figures,
        cells=cells_of(figures),
        judged_rate=judged_rate,
        is_probed=trial.is_probed,
        state=None if trial.is_probed else state_of_job(job, entry),
        is_held_up=not trial.is_probed and waits_for_a_rank(job, entry),
        host=entry.node.machine.host,
        is_lost=entry.is_lost,
    )
    if baseline is None:
        return row
    return replace(row, baseline=baseline.number, gain=_gain(row, baseline))
