"""The same rules judge a job without a probe, and say no more than its figures show."""

import pytest
from measurements import S, measured

from dltui.analysis.findings import findings_of, undecided
from dltui.analysis.job import Job
from dltui.model.histogram import Histogram
from dltui.model.stack_samples import COLLATE, FETCH, LOADING, SAMPLER, StackSample
from dltui.session.reading import Entry

LINE = "train.py:7"


def seen(stacks=True, wait=0.9, load=1.0, **facts):
    """The job of `measured`, with only what /proc shows of it, and perhaps its stacks."""
    entry = measured(wait=wait, **facts)
    trial, totals = entry.trial, entry.trial.current
    trial.level, entry.node.attached = "stacks" if stacks else "outside", {}
    totals.ns = totals.wait_ns = totals.samples = 0
    totals.latency, totals.stages = Histogram(), {}
    totals.counts = {name: load * amount for name, amount in totals.counts.items()}
    totals.counts |= {"seen.watched": 10 * S, "seen.looks": 100, "seen.unpinned": 100, "seen.waiting": 100 * wait}
    if stacks:
        totals.counts |= {"spied.stacks": 500, "spied.waiting": 500 * wait}
    return entry


def with_stacks(entry, area, stage, count, *calls):
    sample = StackSample(area, f"{LINE} in load", calls, stage)
    entry.trial.current.stacks[sample.key] = count
    return entry


def causes(entry):
    return [finding.cause for finding in findings_of(entry)]


@pytest.mark.parametrize("stacks", [True, False])
@pytest.mark.parametrize(
    "facts",
    [
        {"wait": 0.02},
        {},
        {"workers": 16, "computing": 0.5, "delayed": 0.5},
        {"computing": 0.1},
        {"computing": 0.5, "delayed": 0.5, "cpus": "0-1"},
    ],
)
def test_the_causes_are_those_that_a_probe_finds(facts, stacks):
    findings = findings_of(seen(stacks, **facts))
    assert [each.cause for each in findings] == causes(measured(**facts))
    assert {(each.predicted_gain, each.withheld, each.settings) for each in findings} == {(None, None, ())}


@pytest.mark.parametrize("computing", [0.1, 1])
def test_an_unknown_wait_gives_no_gain_and_no_number_of_workers(computing):
    [finding] = findings_of(seen(stacks=False, computing=computing))
    assert "the job is starved of data" in finding.evidence and "disk" not in finding.evidence
    assert finding.gain is None and "Raise num_workers from 4. " in finding.advice


@pytest.mark.parametrize("stacks", [True, False])
def test_workers_that_start_again_and_again(stacks):
    entry = seen(stacks, wait=0.5, load=0.3)
    entry.trial.current.counts |= {"seen.starts": 5, "seen.starting": 4 * S}
    [finding] = findings_of(entry)
    assert finding.cause == "epoch_restart" and "800 ms" in finding.evidence and "40%" in finding.evidence


def test_idle_workers_are_blamed_on_prefetch_only_once_the_stacks_clear_the_sampler():
    assert causes(seen(load=0.2)) == ["short_prefetch"]
    assert causes(with_stacks(seen(load=0.2), SAMPLER, "", 200)) == ["slow_sampler"]
    blind = seen(stacks=False, load=0.2)
    assert causes(blind) == [] and undecided(blind).endswith("this level cannot see why.")


def test_stacks_name_a_slow_call_or_collate_without_a_time_for_it():
    call = findings_of(with_stacks(seen(), LOADING, FETCH, 400, "pandas.core.indexing.__getitem__"))
    assert call[0].cause == "slow_call" and "a sample" not in call[0].evidence
    collate = findings_of(with_stacks(seen(), LOADING, COLLATE, 400))[-1]
    assert (collate.cause, collate.line) == ("slow_collate", LINE) and "a batch" not in collate.evidence


def test_without_workers_only_stacks_of_the_loading_show_that_some_would_help():
    assert causes(seen(workers=0)) == []
    assert causes(with_stacks(seen(workers=0), LOADING, FETCH, 400)) == ["too_few_workers"]


@pytest.mark.parametrize("stacks", [True, False])
@pytest.mark.parametrize(("busy", "is_healthy"), [([9.7], True), ([9.7, 9.6], True), ([9.7, 4], False)])
def test_a_busy_gpu_clears_the_loader_unless_it_may_wait_for_a_rank(stacks, busy, is_healthy):
    entries = [seen(stacks, computing=0.1) for _ in busy]
    for rank, entry in enumerate(entries):
        entry.trial.rank = rank
        usage = entry.trial.current.usage
        usage.gpu_seconds, usage.gpu_busy_s = 10, busy[rank]
    entries = [Entry(at + 1, each.trial, entries[0].node) for at, each in enumerate(entries)]
    assert (findings_of(entries[0], Job(entries))[0].cause == "healthy") == is_healthy
