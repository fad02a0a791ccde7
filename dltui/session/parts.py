"""Beginning a state's figures anew, so that what is read next stands for a part of the session."""

from __future__ import annotations

from dataclasses import replace

from dltui.session.loop import LoopTotals
from dltui.session.state import Node, Trial
from dltui.session.totals import Totals


def _loop_from(trial: Trial, before: LoopTotals, since: float) -> LoopTotals:
    """A pause or a call is reported whole when it ends, so what has passed of one is taken off in advance."""
    loop = LoopTotals(since, since, unfinished=before.unfinished)
    for name, pause in before.unfinished.items():
        passed_s = pause.seconds + max(0.0, since - before.until)
        loop.pauses[name] = replace(pause, seconds=-passed_s, count=0, lines={})
        loop.seconds -= passed_s
    if trial.waiting_since is not None:
        loop.seconds = loop.wait_s = trial.waiting_since - since
    return loop


def _clear(trial: Trial, since: float) -> None:
    """Its course stays, as the part's first readings are held against the pace before it."""
    trial.past, trial.past_of_phase = Totals(), Totals()
    trial.previous, trial.current = Totals(), Totals()
    trial.before_splits = [Totals() for _ in trial.before_splits]
    trial.period_starts = [since] * len(trial.recent_periods)
    trial.blocks, trial.block_ns = [], 0
    trial.warmup_calls = trial.calls_kept = 0
    trial.warmup_samples = trial.warmup_wait_ns = 0
    trial.slowest = []
    trial.trends = {}
    trial.memory_peak = None
    if trial.loop:
        trial.loop = _loop_from(trial, trial.loop, since)
    trial.note_change()


def begin_part(node: Node, since: float) -> None:
    node.since = since
    node.gaps = [gap for gap in node.gaps if gap.end_s is None or gap.end_s > since]
    for trial in node.trials:
        _clear(trial, since)
