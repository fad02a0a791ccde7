"""The first thing that is said of a job: whether it waits for data, and what that costs."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

from dltui.analysis.feeding import HOW_TO_TELL
from dltui.analysis.from_outside import state_of_rank
from dltui.analysis.job import Job
from dltui.analysis.run import Run
from dltui.analysis.stages import HARDLY_WAITS
from dltui.analysis.starvation import has_untimed_reads, state_of
from dltui.analysis.waiting import Waiting, longest_waiting
from dltui.model import units
from dltui.model.loader_names import LoaderName
from dltui.session.reading import Entry


class Answer(NamedTuple):
    state: Literal["starved", "keeping_up", "unclear", "stalled"]
    headline: str
    detail: str = ""
    lost: float | None = None
    """The share of the time that it lost to waiting for data, where that was told."""

    def __str__(self) -> str:
        if self.detail:
            return f"{self.headline}: {self.detail}."
        return f"{self.headline}."


def _of_every_hour(share: float) -> str:
    if minutes := round(share * 60):
        return f"{units.plural(minutes, 'minute')} of every hour"
    return "under a minute of every hour"


def _whose(job: Job, entry: Entry, waiting: Waiting) -> str:
    """Among many machines, the first thing to know is which of them to look at."""
    ranks = job.ranks(entry)
    if job.has_several_hosts and not waiting.mostly_for and ranks.holding_back:
        return job.place_of(ranks.holding_back)
    if waiting.ranks_take_turns:
        return "any rank"
    return next((job.place_of(each) for each in ranks.entries if each.trial.rank == waiting.on_rank), "")


def _starved(waiting: Waiting, whose: str, is_over: bool, span: str) -> Answer:
    verb = "Waited" if is_over else "Waiting"
    data = "data"
    if waiting.mostly_for:
        data = f"{LoaderName.parse(waiting.mostly_for).role} data"
    headline = f"{verb} for {data} {units.percent(waiting.lost)} of {span}"
    if whose:
        headline += f" ({whose})"
    cost = _of_every_hour(waiting.lost)
    if not waiting.is_gpu_known:
        cost = f"up to {cost}"
    return Answer("starved", headline, cost, waiting.lost)


def _of_waiting(job: Job, entry: Entry, waiting: Waiting, is_over: bool, span: str = "the time") -> Answer:
    if waiting.matters:
        return _starved(waiting, _whose(job, job.main_loader(entry), waiting), is_over, span)
    if waiting.on_host >= HARDLY_WAITS:
        detail = f"the GPU stays busy through waits of {units.percent(waiting.on_host)} of {span}"
    else:
        detail = f"waits are {units.percent(waiting.on_host)} of {span}, {_of_every_hour(waiting.on_host)}"
    return Answer("keeping_up", "Not held back by data", detail, waiting.lost)


def _of_a_stall(job: Job, entry: Entry) -> Answer:
    trial, now = entry.trial, job.measures(entry).now
    stuck = [each for each in job.ranks(entry).entries if each.trial.waiting_since is not None]
    if stuck:
        first, whose = trial, ""
        if trial.waiting_since is None:
            first, whose = stuck[0].trial, f" to {job.place_of(stuck[0])}"
        seconds = units.clock(now - (first.waiting_since or now))
        return Answer("stalled", "Stuck waiting for data", f"no batch has come{whose} for {seconds}")
    seconds = units.clock(now - (trial.stepping_since or trial.last_call or now))
    loops = (each.trial.loop for each in (entry, *job.other_loaders(entry)) if each.trial.loop)
    pauses = [name for loop in loops for name, pause in loop.unfinished.items() if not pause.is_for_ranks]
    if pauses:
        return Answer(
            "stalled", "Paused or stuck, but not for want of data", f"it has been in {pauses[0]} for {seconds}"
        )
    if (world := job.world(entry)).lost:
        return Answer("stalled", f"Stuck, and {world.lost_words}", f"it has asked for no batch for {seconds}")
    if not world.is_whole:
        return Answer("stalled", "Stuck, perhaps for an unseen rank", f"it has asked for no batch for {seconds}")
    return Answer("stalled", "Stuck, but not for want of data", f"it has asked for no batch for {seconds}")


def _without_a_share(job: Job, entry: Entry) -> Answer:
    """From outside, /proc may know the state where too few stacks have shown the wait."""
    if state_of(job, entry) == "starved":
        headline = "Waiting for data"
        if job.has_several_hosts and (worst := job.ranks(entry).holding_back):
            headline += f" ({job.place_of(worst)})"
        return Answer("starved", headline, "for how much of the time has not been measured")
    idle = job.loss(entry).gpu_idle
    if idle is not None and idle < HARDLY_WAITS:
        return Answer("keeping_up", "Not held back by data", f"the GPU is busy {units.percent(1 - idle)} of the time")
    return Answer("keeping_up", "Not held back by its workers", "they load ahead of the training")


def _of_the_ranks_seen(job: Job, entry: Entry, is_over: bool) -> Answer:
    state, waiting = state_of(job, entry), longest_waiting(job, entry)
    if waiting:
        answer = _of_waiting(job, entry, waiting, is_over)
        if entry.trial.is_probed or answer.state == state:
            return answer
    if not entry.trial.is_probed and state != "unclear":
        return _without_a_share(job, entry)
    ranks = job.ranks(entry).entries
    if len(ranks) > 1 and not entry.trial.is_probed:
        untold = sum(state_of_rank(job.measures(each)) == "unclear" for each in ranks)
        if untold < len(ranks):
            return Answer("unclear", f"Not known for {untold} of {len(ranks)} ranks whether they wait for data")
    if waiting:
        return Answer("unclear", f"Waiting for data about {units.percent(waiting.lost)} of the time")
    if is_over:
        return Answer("unclear", "Too little was measured to say whether the job waits for data")
    return Answer("unclear", "Not yet known whether the job waits for data")


def answer_of_run(run: Run, is_stalled: bool) -> Answer:
    """The share is that of the run's account, so it has every loader, phase and rank in it."""
    job, account = run.job, run.account
    entry = job.main_loader()
    answer, waiting = answer_of(job, entry, is_stalled), longest_waiting(job, entry)
    if answer.state not in ("starved", "keeping_up") or not (waiting and account and entry.trial.loop):
        return answer
    if account.wait_share is None:
        return answer
    uncovered = waiting.lost / waiting.on_host if waiting.on_host else 1
    if waiting.on_rank is None:  # Otherwise the ranks are out of step, and their mean would hide that one.
        waiting = replace(waiting, on_host=account.wait_share, lost=account.wait_share * uncovered)
    if not (waiting.matters or job.world(entry).is_whole):
        return answer
    # The account beside it gives shares of the whole run, and one word for both would be wrong for one.
    differs = units.percent(account.wait_share) != units.percent(account.share_of("data"))
    span = "the time after start-up" if differs else "the time"
    return _of_waiting(job, entry, waiting, entry.node.closed or entry.node.job_ended, span)


def answer_of(job: Job, entry: Entry, is_stalled: bool = False) -> Answer:
    is_over = entry.node.closed or entry.node.job_ended
    if is_stalled:
        return _of_a_stall(job, entry)
    if has_untimed_reads(job):
        return Answer("unclear", "Not known how long the job waits for data", "some of its reads cannot be timed")
    if job.measures(entry).lacks_records:
        return Answer("unclear", "Too much is missing to say whether the job waits for data")
    if (feeding := job.feeding(entry)) and not feeding.is_told:
        return Answer("unclear", f"Only {feeding.through} is seen to wait for data", HOW_TO_TELL)
    answer, world = _of_the_ranks_seen(job, entry, is_over), job.world(entry)
    if answer.state != "starved" and world.lost:
        return Answer("unclear", f"Only {world.seen} of {world.size} ranks still seen", world.lost_words)
    if answer.state == "keeping_up" and not world.is_whole:
        return Answer("unclear", f"Only {world.seen} of {world.size} ranks seen", "any of the others may wait for data")
    return answer
