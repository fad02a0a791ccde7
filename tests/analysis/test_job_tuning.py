"""Judging a change to a running job, which may pause at any moment."""

import pytest
from measurements import measured

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.intervals import Estimate, rate_of_blocks
from dltui.analysis.job_tuning import JobTuning, Step, differences, judge, propose
from dltui.report.verdicts import job_tuning_lines

START = {"workers": 1, "prefetch": 2}


def rate(batches_per_s, pause_s=0):
    half = [(1, 1e9 / batches_per_s)] * 16
    return rate_of_blocks([*half, (1, 1e9 * (pause_s + 1 / batches_per_s)), *half])


def starved():
    entry = measured(workers=1, computing=0.02)
    entry.trial.knobs["prefetch"] = 2
    entry.trial.traits["changeable"] = ["workers"]
    return Evidence(entry)


def test_a_change_that_was_measured_across_a_pause_is_tried_once_more():
    more = propose(starved(), [])
    spoiled, spoiled_again = (judge(more, rate(5), rate(20, pause_s)) for pause_s in (8, 9))
    assert more["workers"] > 1 and not spoiled.is_kept
    assert propose(starved(), [spoiled]) == more
    assert propose(starved(), [spoiled, spoiled_again]) != more


def test_a_change_that_clearly_gave_nothing_is_not_tried_again():
    useless = judge(propose(starved(), []), rate(5), rate(5))
    assert propose(starved(), [useless]) != useless.settings


def test_a_gain_that_could_be_noise_is_kept_if_it_shows_twice():
    def noisy(value):
        return Estimate(value, error=0.07, degrees=7)

    more = propose(starved(), [])
    first = judge(more, noisy(100), noisy(108))
    assert not first.is_kept and propose(starved(), [first]) == more
    assert "+8%, which could be noise" in job_tuning_lines(JobTuning(START, START, steps=[first]), None, None)[1]
    assert judge(more, noisy(100), noisy(108), [first]).is_kept
    assert not judge(more, noisy(100), noisy(101), [first]).is_kept


def report(before, after):
    more = {**START, "workers": 4}
    return " ".join(job_tuning_lines(JobTuning(START, more, before, after, [judge(more, before, after)]), None, None))


def test_a_pause_before_a_change_is_not_reported_as_its_gain():
    assert "20 samples/s, 4.00 times the start" in report(rate(5), rate(20))
    said = report(rate(5, pause_s=20), rate(20))
    assert "at 20 samples/s." in said and "too unevenly to measure" in said and " gave " not in said


def without_workers(computing, cores):
    entry = measured(workers=1, computing=computing, cpus=f"0-{cores - 1}")
    entry.trial.knobs["workers"] = 0
    entry.trial.traits["changeable"] = ["workers", "prefetch", "persistent"]
    entry.trial.current.usage.cpu_s = 10 * max(computing * cores, 0.1)
    entry.trial.processes = entry.trial.processes[:1]
    return Evidence(entry)


def test_few_workers_are_each_tried_although_the_trainer_fills_both_cores():
    steps = []
    while not isinstance(proposal := propose(without_workers(1, cores=2), steps), str):
        steps.append(judge(proposal, rate(5), rate(5)))
    assert sorted(step.settings["workers"] for step in steps) == [1, 2, 3]


def test_loading_that_sleeps_gets_far_more_workers_than_cores_at_once():
    assert propose(without_workers(0.01, cores=2), [])["workers"] >= 8


def test_slow_epoch_starts_are_met_with_lasting_workers_once():
    entry = measured(workers=2, wait=0.3, epoch_ending=2.5e9)
    entry.trial.traits["changeable"] = ["workers", "prefetch", "persistent"]
    lasting = propose(Evidence(entry), [])
    assert lasting == {"workers": 2, "prefetch": 2, "persistent": True}
    assert propose(Evidence(entry), [Step(lasting, problem="it would be only same_order")]) != lasting


def test_going_back_asks_for_all_that_differs():
    lasting = {"workers": 4, "prefetch": 8, "persistent": True}
    assert differences(lasting, START) == {"workers": 1, "prefetch": 2, "persistent": False}
    assert differences(lasting, {"workers": 0}) == {"workers": 0}
    assert differences({"workers": 0}, START) == {"workers": 1}


@pytest.mark.parametrize("computing", [0.01, 1])
def test_a_finding_offers_workers_to_a_loader_that_has_none(computing):
    finding = findings_of(without_workers(computing, cores=2).entry)[0]
    assert list(dict(finding.settings)) == ["workers"] and "`dltui set workers=" in finding.advice


def test_on_full_cores_fewer_workers_are_tried_once_the_job_no_longer_waits():
    entry = measured(workers=2, wait=0.01, cpus="0-1")
    entry.trial.traits["changeable"] = ["workers"]
    kept = judge({"workers": 2, "prefetch": 2}, rate(5), rate(8))
    fewer = propose(Evidence(entry), [kept])
    assert fewer["workers"] == 1
    assert "no longer waits" in propose(Evidence(entry), [kept, judge(fewer, rate(8), rate(7))])
