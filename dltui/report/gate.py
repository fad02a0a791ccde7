"""Whether a job lost more to waiting for data than `--fail-if-wait` allows, by the verdict that the summary gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dltui.analysis.run import Run
from dltui.report.whole_run import RunVerdict, verdict_of
from dltui.session.gaps import Gap

_STATUSES = {"passed": 0, "failed": 3, "unclear": 4}
_WORDS = {"passed": "passed", "failed": "failed", "unclear": "cannot tell"}


@dataclass(frozen=True)
class Gate:
    result: Literal["passed", "failed", "unclear"]
    limit: float
    reason: str
    lost_share: float | None = None

    @property
    def status(self) -> int:
        return _STATUSES[self.result]

    def __str__(self) -> str:
        return f"--fail-if-wait {self.limit:g} {_WORDS[self.result]}. {self.reason}"


def _unfinished_share(run: Run, verdict: RunVerdict) -> float:
    """The least share of the loop's time that went to a call which never returned."""
    trials = (each.trial for each in run.job.entries)
    waits_s = [each.last_seen_stuck - each.waiting_since for each in trials if each.waiting_since is not None]
    if not (waits_s and verdict.entry.trial.last_call) or run.job.feeding(verdict.entry):
        return 0
    began, ended = run.job.trials_of(verdict.entry)[0].trial.began, verdict.entry.trial.ended
    return max(waits_s) / ((ended or verdict.entry.node.t) - began)


def gate_of(run: Run, gaps: Sequence[Gap], limit: float) -> Gate:
    """What was seen is enough to fail a job. Only all of its ranks and all of its records can pass it."""
    verdict = verdict_of(run)
    if verdict is None or not verdict.entry.trial.is_probed:
        return Gate("unclear", limit, "No loader was measured.")
    lost = verdict.answer.lost
    if verdict.answer.state == "stalled" and _unfinished_share(run, verdict) > limit:
        return Gate("failed", limit, str(verdict.answer))
    if lost is None:
        return Gate("unclear", limit, str(verdict.answer))
    loss = f"The job lost {lost:.1%} of its time to waiting for data."
    if lost > limit:
        return Gate("failed", limit, loss, lost)
    if not (world := run.job.world(verdict.entry)).is_whole:
        return Gate("unclear", limit, f"Only {world.seen} of {world.size} ranks were seen.")
    if gap := next((each for each in gaps if each.touches_figures), None):
        return Gate("unclear", limit, str(gap))
    return Gate("passed", limit, loss, lost)
