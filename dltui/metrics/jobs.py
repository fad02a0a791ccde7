"""This machine's jobs: what /proc shows of each, joined with what a session has measured of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from dltui.analysis.job import Job
from dltui.analysis.ranks import latest_of_each_lane
from dltui.analysis.starvation import state_of_job
from dltui.analysis.waiting import loader_in_use, longest_waiting
from dltui.engine.attach.survey import Survey, user_of
from dltui.engine.system.procfs import Stat
from dltui.metrics.counters import Counts, JobCounters, Lane, unfinished_wait_s
from dltui.metrics.logs import FollowedLog, RunningLogs, is_running
from dltui.protocol.events import Level
from dltui.report.job_list import JobRow
from dltui.session.reading import Entry

_EVERY_S = 2
_AT_REST_S = 60


@dataclass(frozen=True)
class JobFigures:
    """What was not measured is None, or is missing from its dict."""

    row: JobRow
    level: Level = "outside"
    lost_share: float | None = None
    counts: dict[Lane, Counts] = field(default_factory=dict)
    unfinished_waits_s: dict[Lane, float] = field(default_factory=dict)


def _is_at_rest(live: list[Entry]) -> bool:
    """Whether it has neither taken a batch nor waited for one for so long that its last figures tell nothing."""
    return all(
        each.node.t - (each.trial.last_call or each.trial.began) > _AT_REST_S and not unfinished_wait_s(each.trial)
        for each in live
    )


def with_verdict(figures: JobFigures, entries: list[Entry]) -> JobFigures:
    """`entries` are all trials of the job's living processes. A session knows better than /proc, where it knows."""
    live = latest_of_each_lane(each for each in entries if not each.trial.is_over)
    in_use = loader_in_use(live)
    if in_use is None:
        return figures
    job, row = Job(entries), figures.row
    world, waiting = job.world(in_use), longest_waiting(job, in_use)
    state, lost_share = state_of_job(job, in_use), waiting.lost if waiting else None
    if in_use.trial.is_probed:
        if waiting and waiting.matters:  # The wait may be for another of its loaders.
            state = "starved"
        # The batches that came before do not clear a job that gets none now.
        is_stuck = state != "starved" and any(unfinished_wait_s(each.trial) for each in live)
        if is_stuck or _is_at_rest(live):
            state, lost_share = "unclear", None
    elif state == "unclear" or row.batches_per_s == 0:
        state, lost_share = row.state, None
    row = replace(row, state=state, ranks=row.ranks or world.seen, world_size=max(row.world_size or 1, world.size))
    level: Level = "stacks" if in_use.trial.level == "stacks" else figures.level
    return replace(figures, row=row, level=level, lost_share=lost_share)


class JobWatch:
    def __init__(self, on_problem: Callable[[str], None]) -> None:
        self._survey = Survey(reads_sessions=False)
        self._logs = RunningLogs(on_problem)
        self._consumers: set[tuple[tuple[int, int], int]] = set()
        self._counters: dict[tuple[int, int], tuple[Stat, JobCounters]] = {}
        """A job's are kept for as long as its process lives, as another session may go on with them."""

    def wait(self) -> None:
        """Until the next look is due. Batches are counted from outside meanwhile."""
        self._survey.watch(_EVERY_S)

    def _rows(self, logs: list[FollowedLog]) -> dict[int, JobRow]:
        """A search is made at once for a new consumer's job, and for the workers that a change has added."""
        consumers = {(process.birth, log.changes) for log in logs for process in log.consumers.values()}
        if consumers - self._consumers:
            self._survey.search_again()
        self._consumers = consumers
        return {row.pid: row for row in self._survey.rows()}

    def _figures(self, head: Stat, row: JobRow, trials: list[tuple[FollowedLog, Entry]]) -> JobFigures:
        _, counters = self._counters.setdefault(head.birth, (head, JobCounters()))
        waits_s: dict[Lane, float] = {}
        for log, entry in trials:
            if entry.trial.is_probed and not entry.trial.lost_its_start:
                lane = counters.add(entry.trial, log.take_new_counts(entry.trial))
                if not entry.trial.is_over:
                    waits_s[lane] = max(waits_s.get(lane, 0), unfinished_wait_s(entry.trial))
        entries = [entry for _, entry in trials]
        figures = JobFigures(row)
        if any(entry.trial.is_probed for entry in entries):
            figures = JobFigures(row, "inside", counts=dict(counters.counts), unfinished_waits_s=waits_s)
        return with_verdict(figures, entries)

    def look(self) -> list[JobFigures]:
        logs = self._logs.read()
        rows = self._rows(logs)
        head_of = {pid: job.process for job in self._survey.jobs for pid in job.pids}
        heads = {job.process.pid: job.process for job in self._survey.jobs}
        trials = defaultdict[int, list[tuple[FollowedLog, Entry]]](list)
        for log in logs:
            for pid, entries in log.entries_by_consumer().items():
                head = head_of.get(pid, log.consumers[pid])
                heads.setdefault(head.pid, head)
                trials[head.pid] += [(log, entry) for entry in entries]
        self._counters = {birth: kept for birth, kept in self._counters.items() if is_running(kept[0])}
        found = []
        for pid, head in sorted(heads.items()):
            # A watched loop may use no library by which `dltui ps` knows a job.
            row = rows.get(pid) or JobRow(pid, None, "", user_of(pid), head.age_s)
            found.append(self._figures(head, row, trials[pid]))
        return found
