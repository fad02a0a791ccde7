"""Why a loader was waited for, where its phases differ. Their mean would fit none of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dltui.analysis.findings import Finding, waits_of
from dltui.analysis.job import Job
from dltui.analysis.run.phases import job_during, phases_of
from dltui.model.units import clock
from dltui.session.pace import Stretch
from dltui.session.reading import Entry

# Phases differ if their shares of waiting are so far apart, or if one's batches take so many times as long.
_OTHER_WAIT = 0.15
_OTHER_COST = 1.5
_WORTH_JUDGING = 0.02  # A phase is judged if its waits are this share of the trial's time.
_NEARLY_ALL = 0.9  # A finding about this share of the time need not say which span it covers.


class _InPhase(NamedTuple):
    finding: Finding
    pace: Stretch
    share: float
    """Of the trial's time."""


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


def _with_overall_prediction(finding: Finding, alike: Sequence[_InPhase]) -> Finding:
    """The prediction for the whole trial, from the phases that predict the same setting."""
    gains = []
    lows, highs = [], []
    for each in alike:
        if each.finding.predicted_interval and each.finding.setting == finding.setting:
            low, high = each.finding.predicted_interval
            gains.append((each.finding.predicted_gain, each.share))
            lows.append((low, each.share))
            highs.append((high, each.share))
    interval = (_overall_gain(lows) or 0, _overall_gain(highs) or 0)
    return replace(finding, predicted_gain=_overall_gain(gains), predicted_interval=interval)


def _as_one(alike: Sequence[_InPhase], offset: float) -> Finding:
    """The finding of the phase that waited longest, with what its cure would have given the whole run."""
    worst = max(alike, key=lambda each: each.pace.wait_s)
    finding = replace(worst.finding, gain=_overall_gain([(each.finding.gain, each.share) for each in alike]))
    if finding.predicted_interval:
        finding = _with_overall_prediction(finding, alike)
    if worst.share >= _NEARLY_ALL:
        return finding
    span = f"From {clock(worst.pace.since + offset)} to {clock(worst.pace.until + offset)}"
    return replace(finding, evidence=f"{span}: {finding.evidence}")


def waits_by_phase(job: Job, entry: Entry, offset: float) -> list[Finding] | None:
    """The findings about its waits, the costliest first. None if its phases are alike, and can be judged together."""
    if not entry.trial.course.phases:
        return None
    phases = [each for each in phases_of(entry.trial) if each.pace.until > entry.node.since]
    if len(phases) < 2 or not _differ([each.pace for each in phases]):
        return None
    seconds = sum(each.pace.seconds for each in phases)
    found = defaultdict[tuple[str, str | None], list[_InPhase]](list)
    judged: list[tuple[Stretch, list[Finding]]] = []
    for phase in sorted(phases, key=lambda each: (each.totals is None, -each.pace.wait_s)):
        if phase.totals and (not judged or phase.pace.wait_s >= _WORTH_JUDGING * seconds):
            during = job_during(job, entry, phase.pace)
            findings = waits_of(next(each for each in during.entries if each.number == entry.number), during)
            judged.append((phase.pace, findings))
        else:  # It shares the findings of a phase with the same pace, if there is one.
            findings = next((its for pace, its in judged if not _differ([pace, phase.pace])), [])
        for finding in findings:
            found[finding.cause, finding.line].append(_InPhase(finding, phase.pace, phase.pace.seconds / seconds))
    return [_as_one(alike, offset) for alike in found.values()]
