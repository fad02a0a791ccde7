"""How much of its time a job loses to waiting for data, over all of its loaders."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dltui.analysis.job import Job
from dltui.analysis.ranks import slowest_from_outside
from dltui.analysis.stages import HARDLY_WAITS
from dltui.analysis.starvation import state_of
from dltui.session.reading import Entry
from dltui.session.state import is_training

# A loader counts as left once it has had no call for this long,
_QUIET_S = 2
# or, if it is the training's, for this long,
_TRAINING_QUIET_S = 10
# and for the time of this many of its calls.
_QUIET_CALLS = 3
# Ranks take turns if the job loses this many times what the worst of them waits.
_IN_TURNS = 1.2
# The wait is called another loader's if that has this many times the training loader's.
_NEARLY_ALL = 4


@dataclass(frozen=True)
class Waiting:
    """Shares of the job's time."""

    on_host: float
    lost: float
    """The part of that in which the GPU has nothing to do. All of it, unless `is_gpu_known`."""
    is_gpu_known: bool
    mostly_for: str | None = None
    """Another loader than the training's, if nearly all of it is for that one."""
    ranks_take_turns: bool = False
    """Whether this is clearly more than any one rank waits, as each holds the others up in its turn."""
    on_rank: int | None = None
    """The rank whose wait this is, if the others wait far less."""

    @property
    def matters(self) -> bool:
        return self.lost >= HARDLY_WAITS


def _from_outside(job: Job, entry: Entry) -> Waiting | None:
    ranks = [job.measures(each) for each in job.ranks(entry).entries]
    if all(each.totals.wait_share is None for each in ranks):
        return None
    loss, worst = job.loss(entry), slowest_from_outside(ranks)
    rank = worst.trial.rank if worst else None
    return Waiting(loss.on_host, loss.lost, is_gpu_known=loss.gpu_idle is not None, on_rank=rank)


def waiting_of(job: Job, entry: Entry) -> Waiting | None:
    """For the job that this loader feeds. None until enough has been measured."""
    entry = job.outer_loader(entry)
    if (feeding := job.feeding(entry)) and not feeding.is_told:
        return None
    main = job.main_loader(entry)
    if is_training(main.trial.loader) and not is_training(entry.trial.loader):
        entry = main
    facts = job.measures(entry)
    if facts.lacks_records:
        return None
    if not entry.trial.is_probed:
        return _from_outside(job, entry)
    if not facts.is_enough:
        return None
    totals, loss = facts.totals, job.loss(entry)
    whole_ns = totals.ns + totals.count("gap.wall")
    own = totals.ns / whole_ns
    judged = [each for each in job.other_loaders(entry) if state_of(job, each) != "unclear"]
    counted = [each for each in judged if job.outer_loader(each) is each]
    others = {each.trial.loader: job.loss(each).lost * job.presence(each) for each in counted}
    # A loader that is called inside this one's calls takes no time away from it, and so is not counted twice.
    elsewhere = min(sum(others.values()), (totals.count("step.away") + totals.count("gap.away")) / whole_ns)
    # Between the loaders of two threads, no turns are timed.
    apart = [others[each.trial.loader] for each in counted if job.feeding(each) or job.feeding(entry)]
    elsewhere = max([elsewhere, *apart])
    mostly_for = None
    if elsewhere > _NEARLY_ALL * loss.lost * own:
        mostly_for = max(others, key=others.__getitem__)
    longest_wait = max((each.wait for each in job.ranks(entry).studied), default=1)
    return Waiting(
        on_host=min(1.0, loss.on_host * own + elsewhere),
        lost=min(1.0, loss.lost * own + elsewhere),
        is_gpu_known=loss.gpu_idle is not None,
        mostly_for=mostly_for,
        ranks_take_turns=loss.on_host > _IN_TURNS * longest_wait,
    )


def longest_waiting(job: Job, entry: Entry) -> Waiting | None:
    """This rank's waiting. If it keeps up, that of the most starved rank with a pace of its own, if there is one."""
    own = waiting_of(job, entry)
    if own is None or own.matters:
        return own
    others = ((waiting_of(job, each.entry), each.trial.rank) for each in job.ranks(entry).out_of_step)
    starved = [replace(waiting, on_rank=rank) for waiting, rank in others if waiting and waiting.matters]
    return max(starved, key=lambda waiting: waiting.lost, default=own)


def _is_left(entry: Entry, latest_call: float) -> bool:
    """Whether the job has gone on to another loader. The training's keeps its place through a short validation."""
    trial = entry.trial
    if trial.waiting_since is not None and not trial.is_over:
        return False
    last = trial.last_call or trial.began
    periods = trial.recent_periods
    cycle_s = sum(each.seconds for each in periods) / max(sum(each.calls for each in periods), 1)
    quiet_s = _TRAINING_QUIET_S if is_training(trial.loader) else _QUIET_S
    return latest_call - last > max(quiet_s, _QUIET_CALLS * cycle_s)


def loader_in_use(loaders: list[Entry]) -> Entry | None:
    """The first rank's training loader, as a rule. Once the session has ended, none counts as left."""
    first_rank = min((each.trial.rank for each in loaders), default=0)
    own = [each for each in loaders if each.trial.rank == first_rank]
    latest_call = max((each.trial.last_call or 0 for each in own), default=0)

    def claim(entry: Entry) -> tuple[bool, bool, float]:
        trial, has_ended = entry.trial, entry.node.closed or entry.node.job_ended
        span_ns = sum(period.span_ns for period in (trial.past, *trial.recent_periods))
        return has_ended or not _is_left(entry, latest_call), is_training(trial.loader), span_ns

    return max(map(Job(own).outer_loader, own), key=claim, default=None)
