"""Whether a loader starves its job, from whatever its level can see."""

from __future__ import annotations

from dltui.analysis.from_outside import State, state_of_rank
from dltui.analysis.job import Job
from dltui.analysis.stages import HARDLY_WAITS
from dltui.session.reading import Entry

WORDS: dict[str, str] = {"starved": "starved", "keeping_up": "keeping up", "unclear": "unclear"}


def has_untimed_reads(job: Job) -> bool:
    """What looks like a step or a pause of such a job may be a wait for data."""
    return any(each.trial.traits.get("has_untimed_reads") for each in job.entries)


def state_of(job: Job, entry: Entry) -> State:
    """What the ranks that were seen say of this loader. A user is told `state_of_job`."""
    facts = job.measures(entry)
    if facts.lacks_records:
        return "unclear"
    if not entry.trial.is_probed:
        return job.ranks(entry).state_from_outside
    if not facts.is_enough:
        return "unclear"
    if (feeding := job.feeding(entry)) and not feeding.is_told:
        return "unclear"
    if job.loss(entry).lost >= HARDLY_WAITS:
        return "starved"
    return "unclear" if has_untimed_reads(job) else "keeping_up"


def state_of_job(job: Job, entry: Entry) -> State:
    """One rank is enough to starve a job, and only all of them can clear it."""
    state = state_of(job, entry)
    if state != "keeping_up":
        return state
    if any(state_of(job, each.entry) == "starved" for each in job.ranks(entry).out_of_step):
        return "starved"
    return state if job.world(entry).is_whole else "unclear"


def waits_for_a_rank(job: Job, entry: Entry) -> bool:
    """Whether what this rank loses is mostly another's wait for data, and not its own."""
    facts = job.measures(entry)
    if entry.trial.is_probed:
        return facts.wait < job.loss(entry).on_host / 2
    return state_of(job, entry) == "starved" and state_of_rank(facts) != "starved"
