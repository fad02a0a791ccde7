"""Running the tuner's proposals."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.intervals import throughput
from dltui.analysis.tuning import Proposal, Search
from dltui.engine.futures import first_of
from dltui.engine.profile.runner import TrialRunner
from dltui.model.errors import UsageError
from dltui.model.plan import Limits
from dltui.report.verdicts import tuning_lines
from dltui.session.reading import Entry
from dltui.sources.resolving import Source

_LOOK_EVERY_S = 0.1
_LEAST_SHARE = 0.35


async def _measure(runner: TrialRunner, source: Source, given: Mapping[str, Any], proposal: Proposal) -> Entry:
    node = runner.engine.recorder.node
    runner.engine.recorder.record({"type": "activity", "activity": f"tuning, trial {len(node.trials) + 1}"})
    run = runner.start(source, {**given, **proposal.changes}, Limits(seconds=proposal.seconds))
    while not run.finished.done():
        await first_of(run.finished, timeout=_LOOK_EVERY_S)
        estimate = throughput(run.trial) if run.trial.totals().seconds >= _LEAST_SHARE * proposal.seconds else None
        if estimate and estimate.interval and estimate.interval[1] < proposal.drop_below:
            run.stop()
    runner.check_interrupted()
    if run.trial.refused and not proposal.changes:
        raise UsageError(run.trial.error)
    return Entry(run.finished.result().id, run.trial, node)


async def tune(
    runner: TrialRunner, source: Source, given: Mapping[str, Any], budget_s: float, also: Sequence[str]
) -> dict[str, Any]:
    """Returns the settings to go on with."""
    recorder, steps = runner.engine.recorder, Search(budget_s, also).run()
    recorder.record({"type": "activity", "tuning": {"best": None}})
    with contextlib.closing(steps):
        entry = await _measure(runner, source, given, next(steps))
        if not entry.trial.rate or entry.trial.status == "failed":
            return dict(given)
        try:
            while True:
                entry = await _measure(runner, source, given, steps.send(entry))
        except StopIteration as finished:
            result = finished.value
    report = tuning_lines(result, source.kind.name)
    recorder.record({"type": "activity", "activity": "", "tuning": {"best": result.knobs, "report": report}})
    if recorder.node.mode == "live":
        recorder.notice(f"Tab 5 has the tuner's result. {report[0]}")
    return {**given, **result.changes}
