"""What a finding's gain rests on, what leads, and what there is to type."""

import pytest
from measurements import S, measured, sampled

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.job import Job
from dltui.model.units import percent
from dltui.report.predictions import gain_words
from dltui.session.reading import Entry
from dltui.session.totals import StageTotals
from dltui.ui.evidence import chart_of

PANDAS = "pandas.core.indexing._LocationIndexer.__getitem__"
JITTER = "torchvision.transforms.transforms.ColorJitter.forward"


def loading_in(call, share, **facts):
    return sampled([(share, "work(row)", call, "fetch"), (100 - share, "other(row)", "", "fetch")], **facts)


@pytest.mark.parametrize(
    ("call", "share", "leads"),
    [(PANDAS, 90, "slow_call"), (PANDAS, 55, "too_few_workers"), (JITTER, 90, "too_few_workers")],
)
def test_a_setting_leads_unless_wasted_work_could_give_clearly_more(call, share, leads):
    found = findings_of(loading_in(call, share))
    assert found[0].cause == leads
    assert {each.cause: each.gain_basis for each in found} == {"slow_call": "ceiling", "too_few_workers": "modelled"}


def test_a_ceiling_is_no_promise_and_a_model_says_that_it_is_one():
    code, workers = findings_of(loading_in(PANDAS, 90))
    assert gain_words(code) == "Gain unknown (ceiling 10.0x)." and code.predicted_gain is None
    assert gain_words(workers).startswith("Modelled gain: about +")


@pytest.mark.parametrize(("faster", "is_advised"), [(1.3, True), (0.8, False)])
def test_a_setting_that_has_been_tried_gets_its_measured_gain(faster, is_advised):
    now = measured()
    advised = findings_of(now)[0].setting.partition("=")[2]
    tried = measured(workers=int(advised))
    tried.trial.current.ns /= faster
    for entry, rate in ((now, 320), (tried, 320 * faster)):
        entry.trial.blocks = [(rate + at % 2, S) for at in range(16)]
    finding = findings_of(now, Job([Entry(2, tried.trial, now.node), now]))[0]
    if is_advised:
        assert finding.gain_basis == "measured" and finding.predicted_gain == pytest.approx(0.3, abs=0.01)
    else:
        assert "was measured to gain nothing" in finding.advice and finding.setting is None


@pytest.mark.parametrize(
    ("before", "typed"),
    [(None, "num_workers="), ("-j ", "-j "), ("dataloader_num_workers=", "dataloader_num_workers=")],
)
def test_the_setting_is_as_this_user_types_it_also_once_the_job_has_ended(before, typed):
    entry = measured()
    entry.trial.status = "done"
    if before:
        entry.trial.traits = {"spellings": {"workers": {"before": before, "takes_value": True, "place": "There"}}}
    finding = findings_of(entry)[0]
    assert finding.setting == f"{typed}8" and finding.advice.startswith(f"Raise {typed.strip(' =')} from 4 to 8")


@pytest.mark.parametrize("workers", [4, 8])
def test_a_findings_share_is_the_one_in_the_chart_beside_it(workers):
    entry = loading_in(JITTER, 70, workers=workers)
    entry.trial.current.stages["handoff"] = StageTotals(100, 0, 8 * S, 0, 1)
    finding = next(each for each in findings_of(entry) if each.cause in ("slow_call", "cpu_saturated"))
    [bar] = [bar for bar in chart_of(Evidence(entry), finding).bars if bar.is_at_fault]
    assert f"{percent(bar.value)} of the loading" in finding.evidence


@pytest.mark.parametrize(("step_cores", "basis"), [(1, "modelled"), (6, "ceiling")])
def test_workers_that_would_crowd_the_trainings_threads_get_no_prediction(step_cores, basis):
    finding = findings_of(measured(step_wall=S, step_own_cpu=S, step_cpu=step_cores * S))[0]
    assert (finding.gain_basis, finding.setting) == (basis, "num_workers=8")


@pytest.mark.parametrize(("iterated", "cause"), [("data.py:1", "healthy"), ("data.py:9", "consumer_work")])
def test_the_line_that_starts_a_frameworks_loop_is_not_blamed_for_it(iterated, cause):
    seen = [(100, "model.train()", "ultralytics.engine.model.Model.train", "")]
    entry = sampled(seen, area="step", wait=0.01, step_wall=S, step_own_cpu=0.6 * S)
    entry.trial.sites["iterated"] = iterated
    assert findings_of(entry)[0].cause == cause


@pytest.mark.parametrize(("wait", "are_advised"), [(0.85, True), (0.25, False)])
def test_first_workers_are_not_advised_where_the_trainings_threads_need_the_cores(wait, are_advised):
    entry = measured(workers=1, wait=wait, step_wall=S, step_own_cpu=S, step_cpu=7.9 * S)
    entry.trial.knobs["workers"] = 0
    finding = findings_of(entry)[0]
    assert (finding.setting is not None, "may slow it" in finding.advice) == (are_advised, not are_advised)
