"""A job's whole run: where its time went, when it slowed, and why. docs/whole-run.md explains it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from dltui.analysis.findings import Finding, findings_of
from dltui.analysis.forecast import Forecasts
from dltui.analysis.job import Job
from dltui.analysis.run.account import Account, account_of
from dltui.analysis.run.incidents import incidents_of, within
from dltui.analysis.run.judging import waits_by_phase
from dltui.analysis.run.phases import JobPhase, phases_of, whole_view
from dltui.analysis.run.rank_time import Part
from dltui.analysis.run.trial_incidents import Incident
from dltui.session.reading import Entry

__all__ = ["Account", "Incident", "JobPhase", "Part", "Run"]


class Run:
    """The parts are worked out when first asked for. Times are seconds since the first machine's engine started."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.live = Job(entries)
        """The job as it is now, judged by each trial's last minutes."""
        nodes = [each.node for each in self.live.entries]
        self._offsets = {
            id(node): node.started - nodes[0].started if node.started and nodes[0].started else 0 for node in nodes
        }
        self._forecasts = Forecasts()

    @cached_property
    def job(self) -> Job:
        """The job judged by all of each trial's figures."""
        return Job(map(whole_view, self.live.entries))

    @cached_property
    def account(self) -> Account | None:
        return account_of(self.job, self._offsets) if self.live.entries else None

    @cached_property
    def incidents(self) -> list[Incident]:
        if wholes := [each.whole for each in self.live.entries if each.whole]:
            node = self.live.entries[0].node
            return within(Run(wholes).incidents, node.since, node.t)
        return incidents_of(self.live, self._offsets) if self.live.entries else []

    @cached_property
    def earlier_starts(self) -> list[Run]:
        """For a job that was requeued: each start before the last as a run of its own, with times of its own."""
        earlier = sorted({each.start for each in self.live.entries})[:-1]
        return [Run(each for each in self.live.entries if each.start == start) for start in earlier]

    @cached_property
    def phases(self) -> list[JobPhase]:
        """The phases of the first rank's training loader."""
        if not self.live.entries:
            return []
        found = []
        for entry in self.live.trials_of(self.live.main_loader()):
            offset = self._offsets[id(entry.node)]
            for phase in phases_of(entry.trial):
                start, end = max(phase.pace.since, entry.node.since) + offset, phase.pace.until + offset
                is_incident = any(each.start_s <= start and end <= each.end_s for each in self.incidents)
                if phase.pace.until > entry.node.since:
                    found.append(JobPhase(start, end, phase.sketch.wait_share, is_incident, phase.pace))
        return found

    def findings_of(self, entry: Entry) -> list[Finding]:
        """The findings for the whole of that trial, which may be one of `live` or of `job`."""
        at = self._index_by_number[entry.number]
        live = self.live.entries[at]
        waits = waits_by_phase(self.live, live, self._offsets[id(live.node)])
        return findings_of(self.job.entries[at], self.job, self._forecasts, waits)

    @cached_property
    def _index_by_number(self) -> dict[int, int]:
        return {entry.number: at for at, entry in enumerate(self.live.entries)}
