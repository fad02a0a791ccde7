"""Why a loader was waited for, where its phases differ. Their mean would fit none of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dltui.analysis.findings import Finding, waits_of
from dltui.analysis.forecast import Change, Forecasts, Model
from dltui.analysis.job import Job
from dltui.analysis.measures import fraction
from dltui.analysis.run.phases import job_during, phases_of
from dltui.model.units import clock
from dltui.session.course import Phase
from dltui.session.pace import Stretch
from dltui.session.reading import Entry

# Phases differ if their shares of waiting are so far apart, or if one's batches take so many times as long.
_OTHER_WAIT = 0.15
_OTHER_COST = 1.5
_WORTH_JUDGING = 0.02  # A phase is judged if its waits are this share of the trial's time.
_NEARLY_ALL = 0.9  # A finding about this share of the time need not say which span it covers.


class _Judged(NamedTuple):
    pace: Stretch
    share: float
    """Of the trial's time."""
    findings: list[Finding]
    model: Model


def _differ(paces: Sequence[Stretch]) -> bool:
    waits = [each.wait_s / each.seconds for each in paces]
    costs = [each.seconds / each.calls for each in paces]
    return max(waits) - min(waits) >= _OTHER_WAIT or max(costs) >= _OTHER_COST * min(costs)


def _overall_gain(gains: Sequence[tuple[float | None, float]]) -> float | None:
    """The gain for the whole trial, from each phase's gain and its share of the time."""
    if any(gain is None for gain, _ in gains):
        return None
    saved_share = sum(share * (1 - 1 / (1 + gain)) for gain, share in gains if gain)
    return 1 / (1 - saved_share) - 1


def _overall_prediction(change: Change, judged: Sequence[_Judged]) -> tuple[float, tuple[float, float]]:
    """The gain and its range. A cure acts in every phase, whichever cause leads there."""
    gains = []
    lows = []
    highs = []
    for each in judged:
        predicted = each.model.predict(change)
        low, high = predicted.gain_interval or (0, 0)
        gains.append((predicted.gain or 0, each.share))
        lows.append((low, each.share))
        highs.append((high, each.share))
    return _overall_gain(gains) or 0, (_overall_gain(lows) or 0, _overall_gain(highs) or 0)


def _key(finding: Finding) -> tuple[str, str | None]:
    return finding.cause, finding.line


def _for_the_whole_run(finding: Finding, worst: _Judged, judged: Sequence[_Judged], offset: float) -> Finding:
    """A finding of the phase `worst`, with what its cure would have given the whole run."""
    alike = [(its.gain, each.share) for each in judged for its in each.findings if _key(its) == _key(finding)]
    ceiling = _overall_gain(alike)
    if finding.change:
        gain, interval = _overall_prediction(finding.change, judged)
        finding = replace(finding, predicted_gain=gain, predicted_interval=interval)
        ceiling = ceiling and max(ceiling, *interval)
    finding = replace(finding, gain=ceiling)
    if worst.share >= _NEARLY_ALL:
        return finding
    span = f"From {clock(worst.pace.since + offset)} to {clock(worst.pace.until + offset)}"
    return replace(finding, evidence=f"{span}: {finding.evidence}")


def _judged_s(phase: Phase) -> float:
    """The time that its gain is of. Its figures lack its first moments, and any pause that fell into those."""
    pace, totals = phase.pace, phase.totals
    if not (totals and totals.calls):
        return pace.until - pace.since
    call_s = (totals.ns + totals.count("gap.wall")) / totals.calls / 1e9
    return min(pace.until - pace.since, call_s * pace.calls)


def _judged_phases(job: Job, entry: Entry) -> list[_Judged]:
    """The one that waited longest first. It is empty if they are alike, and can be judged together."""
    if not entry.trial.course.phases:
        return []
    phases = [each for each in phases_of(entry.trial) if each.pace.until > entry.node.since]
    if len(phases) < 2 or not _differ([each.pace for each in phases]):
        return []
    seconds = sum(each.pace.until - each.pace.since for each in phases)
    judged: list[_Judged] = []
    for phase in sorted(phases, key=lambda each: (each.totals is None, -each.pace.wait_s)):
        pace, share = phase.pace, fraction(_judged_s(phase), seconds)
        if phase.totals and (not judged or pace.wait_s >= _WORTH_JUDGING * seconds):
            during, forecasts = job_during(job, entry, pace), Forecasts()
            view = next(each for each in during.entries if each.number == entry.number)
            judged.append(_Judged(pace, share, waits_of(view, during, forecasts), forecasts.model(during, view)))
        elif alike := next((each for each in judged if not _differ([each.pace, pace])), None):
            judged.append(alike._replace(pace=pace, share=share))
    return judged


def waits_by_phase(job: Job, entry: Entry, offset: float) -> list[Finding]:
    """The findings about its waits, the costliest first. It is empty unless its phases differ."""
    judged, found = _judged_phases(job, entry), dict[tuple[str, str | None], Finding]()
    for phase in judged:
        for finding in phase.findings:
            if _key(finding) not in found:
                found[_key(finding)] = _for_the_whole_run(finding, phase, judged, offset)
    return list(found.values())
