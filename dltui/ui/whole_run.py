"""What the screen knows of a job's whole run, and how often the reading thread works that out."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.analysis.run import Account, Incident, Run
from dltui.report.whole_run import RunVerdict, verdict_of
from dltui.session.reading import Entry, Session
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


class RunKeeper:
    """Keeps the whole run's figures between snapshots."""

    def __init__(self) -> None:
        self.run = WholeRun()
        self.final: Final | None = None
        self._was_over = False
        self._due_at = -math.inf
        self._counted: Entry | None = None
        """The loader whose batches are the steps."""

    def renew(self, session: Session, is_over: bool) -> None:
        """`session` has been read to its end."""
        if not session.nodes:
            return
        node = session.nodes[0]
        t = max(each.t for each in session.nodes)
        is_fresh = (is_over or t < self._due_at) and node.started == self.run.moments.started
        if is_fresh and is_over == self._was_over:
            if self._counted and not self.run.moments.steps:  # Of many machines, the charts come last.
                self.run = replace(self.run, moments=Moments(node.started, steps_of(self._counted)))
            return
        began, entries = time.thread_time(), session.entries()
        self._was_over, self.final = is_over, None
        self._counted = None
        if node.mode != "run" or not entries:
            self.run = WholeRun(Moments(node.started))
            return
        run, unsearched = Run(entries), ""
        if is_over and (verdict := verdict_of(run)):
            self.final, unsearched = Final(verdict, run.job), verdict.unsearched
        self._counted = run.live.main_loader()
        moments = Moments(node.started, steps_of(self._counted))
        self.run = WholeRun(moments, run.account, tuple(run.incidents), unsearched)
        self._due_at = t + max(_LEAST_APART_S, _TIMES_ITS_COST * (time.thread_time() - began))
