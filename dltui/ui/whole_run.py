"""What the screen knows of a job's whole run, and how often the reading thread works that out."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.analysis.run import Account, Incident, Run
from dltui.report.whole_run import RunVerdict, verdict_of
from dltui.session.reading import Session
from dltui.session.series import Point
from dltui.ui.moments import Moments, steps_of

_LEAST_APART_S = 2.0
_TIMES_ITS_COST = 100  # A long run then takes a hundredth of a core at most.


@dataclass(frozen=True)
class WholeRun:
    moments: Moments = field(default_factory=Moments)
    account: Account | None = None
    incidents: tuple[Incident, ...] = ()
    """The costliest first."""
    unsearched: str = ""
    """A sentence on where no incidents could be looked for, once the session is over."""


class Final(NamedTuple):
    """The verdict on a job whose session is over, and the job with the figures of its whole trials."""

    verdict: RunVerdict
    job: Job


def _steps(job: Job) -> tuple[Point, ...]:
    """Those of the first rank, or else of one whose machine has its charts."""
    if job.main_loader().node.has_charts:
        return steps_of(job.main_loader())
    charted = next((each for each in job.entries if each.node.has_charts), None)
    return steps_of(job.main_loader(charted)) if charted else ()


class RunKeeper:
    """Keeps the whole run's figures between snapshots."""

    def __init__(self) -> None:
        self.run = WholeRun()
        self.final: Final | None = None
        self._was_over = False
        self._due_at = -math.inf
        self._job: Job | None = None

    def renew(self, session: Session, is_over: bool) -> None:
        """`session` has been read to its end."""
        if not session.nodes:
            return
        node = session.nodes[0]
        t = max(each.t for each in session.nodes)
        is_fresh = (is_over or t < self._due_at) and node.started == self.run.moments.started
        if is_fresh and is_over == self._was_over:
            if self._job and not self.run.moments.steps:  # Of many machines, the charts come last.
                self.run = replace(self.run, moments=Moments(node.started, _steps(self._job)))
            return
        began, entries = time.thread_time(), session.entries()
        self._was_over, self.final = is_over, None
        self._job = None
        if node.mode != "run" or not entries:
            self.run = WholeRun(Moments(node.started))
            return
        run, unsearched = Run(entries), ""
        if is_over and (verdict := verdict_of(run)):
            self.final, unsearched = Final(verdict, run.job), verdict.unsearched
        self._job = run.live
        moments = Moments(node.started, _steps(run.live))
        self.run = WholeRun(moments, run.account, tuple(run.incidents), unsearched)
        self._due_at = t + max(_LEAST_APART_S, _TIMES_ITS_COST * (time.thread_time() - began))
