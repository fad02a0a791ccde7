"""The verdict on a job's whole run. The summary, the dashboard and every export give this one."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass

from dltui.analysis.copying import Copying, copying_of
from dltui.analysis.findings import Finding, undecided
from dltui.analysis.job import World
from dltui.analysis.ranks import latest_of_each_lane, slowest
from dltui.analysis.run import Account, Incident, Run
from dltui.model import units
from dltui.model.loader_names import LoaderName
from dltui.report.answer import Answer, answer_of_run
from dltui.session.reading import Entry

_NAMED_PARTS = 8
_LEAST_NAMED = 0.005
_LATE_S = 120
_DAY_S = 86400


@dataclass(frozen=True)
class RunVerdict:
    answer: Answer
    account: Account | None
    incidents: list[Incident]
    findings: list[Finding]
    undecided: str
    """What to say if there are no findings."""
    entry: Entry
    """The training's loader on its slowest rank, with the figures of its whole trial. The findings are about it."""
    ranks: int
    started: float
    """The clock at the session's start, in seconds since 1970."""
    unsearched: str
    """A sentence on where no incidents could be looked for. It is empty if that is nowhere."""
    world: World
    slowest: Entry | None
    """The rank that waits far longer for the training's data than the others, if the job is starved."""
    earlier: list[RunVerdict]
    """Those on the starts before this one, for a job that was requeued."""

    @property
    def coverage(self) -> str:
        if not self.account or self.account.wait_share is None:
            return "How much of the run the loading's breakdown covers is not known."
        share = units.percent(self.account.loading_share)
        return f"The loading's breakdown covers the {share} of the run in which the job waited for training data."


def diagnosed(run: Run) -> list[Entry]:
    """Each loader on its slowest rank. The training's comes first."""
    entries = run.job.entries
    slowest_numbers = {entry.number for entry in slowest(entries)}
    by_loader: dict[str, Entry] = {}
    for entry in latest_of_each_lane(entries):
        if entry.trial.loader not in by_loader or entry.number in slowest_numbers:
            by_loader[entry.trial.loader] = entry
    main = run.job.main_loader().trial.loader
    return sorted(by_loader.values(), key=lambda entry: entry.trial.loader != main)


def _unsearched(entry: Entry) -> str:
    trial = entry.trial
    if not trial.loop and trial.course.since is None:
        return "Incidents were not looked for." if trial.is_probed else "No batches were counted, so no incident shows."
    if not trial.is_probed:
        return "Without a probe, only slowdowns that last show as incidents, and a slow validation may look like one."
    if trial.course.since and trial.course.since > (trial.measuring_since or trial.began) + _LATE_S + trial.report_s:
        return f"Incidents were looked for only from {units.clock(trial.course.since)} on."
    if not trial.loop:
        return "Only its waits were searched for incidents, as its steps were not told from its pauses."
    return ""


def verdict_of(run: Run) -> RunVerdict | None:
    """None for a profile, and for a job that has used no loader."""
    entries = run.live.entries
    if not entries or entries[0].node.mode != "run":
        return None
    entry = diagnosed(run)[0]
    findings = run.findings_of(entry)
    answer = answer_of_run(run, is_stalled=any(finding.cause == "stalled" for finding in findings))
    return RunVerdict(
        answer,
        run.account,
        run.incidents,
        findings,
        "" if findings else undecided(entry, run.job),
        entry,
        len({each.trial.rank for each in run.live.last_start}),
        entries[0].node.started,
        _unsearched(entry) if entry.trial.totals().span_ns else "",
        run.job.world(entry),
        run.job.ranks(entry).holding_back if answer.state == "starved" else None,
        list(filter(None, map(verdict_of, run.earlier_starts))),
    )


def run_verdict(entries: Iterable[Entry]) -> RunVerdict | None:
    return verdict_of(Run(entries))


def account_words(account: Account) -> str:
    named = [part for part in account.parts[:_NAMED_PARTS] if part.share >= _LEAST_NAMED]
    shares = ", ".join(f"{part.name} {units.percent(part.share)}" for part in named)
    return f"{shares}, of {units.clock(account.seconds)}"


def _rate_words(verdict: RunVerdict) -> str:
    """With one rank, its loader's own rate says the same."""
    account = verdict.account
    if not (account and account.samples_per_s and verdict.ranks > 1):
        return ""
    rates = f"{units.number(account.samples_per_s)} samples/s"
    if account.tokens_per_s:
        rates += f" and {units.number(account.tokens_per_s)} tokens/s"
    who = f"All {verdict.ranks} ranks"
    if verdict.ranks < verdict.world.size:
        who = f"The {verdict.ranks} ranks that were seen, of {verdict.world.size},"
    return f"{who} trained on {rates}, pauses and validation included."


def _restart_words(verdict: RunVerdict) -> str:
    if not verdict.earlier:
        return ""
    before = verdict.earlier[-1]
    when = time.strftime("%b %d %H:%M:%S", time.localtime(before.started))
    if (other := before.entry.node.slurm_job) not in (None, verdict.entry.node.slurm_job):
        return f"Slurm job {other} used this folder before, at {when}: {before.answer}"
    return (
        f"The job has started {len(verdict.earlier) + 1} times, and this is its last start. "
        f"Of the one before, at {when}: {before.answer}"
    )


def _pinning_words(copying: Copying) -> str:
    share = copying.pinned_share
    if share is None:
        return ""
    if share > 1 - _LEAST_NAMED:
        return ", from pinned memory"
    if share < _LEAST_NAMED:
        return ", from memory that is not pinned"
    return f", {units.percent(share)} of it pinned"


def _copy_words(verdict: RunVerdict) -> str:
    trial = verdict.entry.trial
    copying = copying_of(trial, trial.totals())
    if not (copying and verdict.account and verdict.account.share_of("copy") >= _LEAST_NAMED):
        return ""
    batch, time_taken = units.size(copying.bytes) + _pinning_words(copying), units.duration(copying.ms * 1e6)
    if copying.basis == "measured":
        return f"The GPU takes {time_taken} to receive a batch of {batch}."
    return (
        f"The loop spends at most {time_taken} on copying a batch of {batch}. "
        "`--gpu-events` tells the copy from a wait for the GPU."
    )


def account_notes(verdict: RunVerdict) -> str:
    """The sentences that follow the account, if there is anything to add."""
    return " ".join(filter(None, [_rate_words(verdict), _copy_words(verdict), _restart_words(verdict)]))


def incident_words(incident: Incident, started: float) -> str:
    """`started` is the clock at the session's start, or 0 if that is unknown."""
    span = f"from {units.clock(incident.start_s)} to {units.clock(incident.end_s)}"
    if not incident.is_over:
        span = f"since {units.clock(incident.start_s)}"
    if started:
        form = "%b %d %H:%M:%S" if incident.start_s > _DAY_S else "%H:%M:%S"
        span += f" (at {time.strftime(form, time.localtime(started + incident.start_s))})"
    where = "" if incident.rank is None else f"on rank {incident.rank}, "
    if LoaderName.parse(incident.loader).evaluates and incident.cause != "pause":
        where += "in validation, "
    return f"Lost {units.seconds(incident.lost_s)} {span}: {where}{incident.what}."
