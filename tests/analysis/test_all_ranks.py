"""What is said of a job is said of all its ranks, and some of them never clear it."""

import pytest
from box import box
from measurements import S, measured

from dltui.analysis.findings import findings_of
from dltui.analysis.job import Job
from dltui.analysis.ranks import slowest
from dltui.analysis.starvation import state_of_job
from dltui.model.histogram import Histogram
from dltui.model.world import given_world_size
from dltui.report.answer import answer_of
from dltui.session.reading import Entry


def attached(*waits, gpus=(), stacks=True):
    """A rank for each wait. Of one that is None, too little has been seen."""
    entries = []
    for rank, wait in enumerate(waits):
        entry = measured(wait=wait or 0, workers=1, computing=0.1)
        trial, totals = entry.trial, entry.trial.current
        trial.rank, trial.level, entry.node.attached = rank, "stacks", 1
        totals.ns = totals.wait_ns = totals.samples = 0
        totals.latency, totals.stages = Histogram(), {}
        totals.counts["seen.watched"] = 10 * S
        if wait is not None:
            totals.counts |= {"seen.looks": 100, "seen.unpinned": 100, "seen.waiting": 100 * wait}
            if stacks:
                totals.counts |= {"spied.stacks": 500, "spied.waiting": 500 * wait}
        if gpus:
            totals.usage.gpu_seconds, totals.usage.gpu_busy_s = 10, 10 * gpus[rank]
        entries.append(Entry(rank + 1, trial, (entries or [entry])[0].node))
    return entries


def verdicts(entries):
    """The state and the leading cause, which must be the same on every rank, and in its headline."""
    job, found = Job(entries), set()
    for entry in entries:
        state, findings = state_of_job(job, entry), findings_of(entry, job)
        assert answer_of(job, entry).state == state and len(str(answer_of(job, entry))) < 80
        found.add((state, findings[0].cause if findings else None))
    [verdict] = found
    return verdict


@pytest.mark.parametrize("stacks", [True, False])
@pytest.mark.parametrize("gpus", [(), (0.99, 0.35, 0.99)])
def test_one_starved_rank_starves_an_attached_job(stacks, gpus):
    entries = attached(0.02, 0.65, 0.02, gpus=gpus, stacks=stacks)
    assert verdicts(entries) == ("starved", "slow_rank") and slowest(entries) == [entries[1]]
    if stacks:
        assert answer_of(Job(entries), entries[0]).headline == "Waiting for data 65% of the time (rank 1)"


def test_a_rank_of_which_little_is_known_is_not_cleared_by_the_others():
    assert verdicts(attached(0.02, None)) == ("unclear", None)
    assert verdicts(attached(0.02, 0.02)) == ("keeping_up", "healthy")


def test_the_idlest_gpu_bounds_the_loss():
    entries = attached(0.8, 0.8, gpus=(0.96, 0.7))
    assert Job(entries).loss(entries[0]).lost == pytest.approx(0.3)
    entries = attached(0.8, 0.8, gpus=(0.96, 0.96))
    job = Job(entries)
    assert state_of_job(job, entries[0]) == answer_of(job, entries[0]).state == "keeping_up"


def test_workers_that_are_not_in_use_clear_nothing():
    [entry] = attached(0, stacks=False)
    entry.trial.current.counts["seen.unused"] = 90
    assert verdicts([entry]) == ("unclear", None)


@pytest.mark.parametrize("job_with", [lambda wait: attached(wait, wait), lambda wait: box(wait=wait, ranks=2)])
def test_some_ranks_can_starve_a_job_but_not_clear_it(job_with):
    fed, starved = job_with(0.01), job_with(0.6)
    for entry in fed + starved:
        entry.trial.traits["world_size"] = 8
    assert verdicts(fed) == ("unclear", "unseen_ranks")
    assert "healthy" not in [each.cause for each in findings_of(fed[0], Job(fed))]
    assert verdicts(starved)[0] == "starved" and verdicts(starved)[1] != "unseen_ranks"


def test_a_probed_rank_that_starves_at_its_own_pace_is_in_the_headline():
    entries = [box(wait=0.01, ranks=2)[0], box(wait=0.6, ranks=2, calls=400)[1]]
    assert verdicts(entries) == ("starved", "slow_rank")


@pytest.mark.parametrize(
    ("environment", "size"),
    [
        ({"WORLD_SIZE": "8"}, 1),
        ({"RANK": "0", "WORLD_SIZE": "8", "SLURM_STEP_NUM_TASKS": "2"}, 8),
        ({"RANK": "0", "WORLD_SIZE": "many"}, 1),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "4"}, 4),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, 1),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_STEP_ID": "0"}, 4),
    ],
)
def test_the_world_size_that_a_launcher_gives(environment, size):
    assert given_world_size(environment) == size


def test_throttled_time_is_a_number_of_cores():
    entries = box(quota=32, computing=0.5, delayed=0.5, throttled=12)
    assert "12.0 more cores have work" in findings_of(entries[0], Job(entries))[0].evidence
