"""Which rank and loader the screen shows until the user chooses one."""

from __future__ import annotations

from dltui.analysis.job import Job
from dltui.analysis.stages import HARDLY_WAITS
from dltui.analysis.starvation import state_of
from dltui.analysis.waiting import loader_in_use
from dltui.session.reading import Entry


class DefaultFocus:
    """The first rank, unless the job is on several hosts and one rank holds it back."""

    def __init__(self) -> None:
        self._shown_rank: int | None = None

    def choose(self, job: Job, latest: list[Entry]) -> Entry | None:
        present = [each for each in latest if not each.is_lost] or latest
        first = loader_in_use(present)
        if first is None or not job.has_several_hosts:
            return first
        peers = {each.trial.rank: each for each in present if each.trial.loader == first.trial.loader}
        slowest = job.ranks(first).holding_back
        if slowest is None or slowest.trial.rank not in peers or state_of(job, slowest) != "starved":
            self._shown_rank = None
            return first
        # The ranks of a slow node take turns at being the slowest, and the screen must not jump between them.
        shown = None if self._shown_rank is None else peers.get(self._shown_rank)
        if shown is None or job.measures(shown).wait < max(HARDLY_WAITS, job.measures(slowest).wait / 2):
            shown = peers[slowest.trial.rank]
        self._shown_rank = shown.trial.rank
        return shown
