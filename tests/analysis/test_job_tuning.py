"""Judging a change to a running job, which may pause at any moment."""

from measurements import measured

from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.intervals import rate_of_blocks
from dltui.analysis.job_tuning import JobTuning, judge, propose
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


def report(before, after):
    more = {**START, "workers": 4}
    return " ".join(job_tuning_lines(JobTuning(START, more, before, after, [judge(more, before, after)]), None, None))


def test_a_pause_before_a_change_is_not_reported_as_its_gain():
    assert "20 samples/s, 4.00 times the start" in report(rate(5), rate(20))
    said = report(rate(5, pause_s=20), rate(20))
    assert "at 20 samples/s." in said and "too unevenly to measure" in said and " gave " not in said
