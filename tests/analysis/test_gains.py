"""What a finding's gain rests on, what leads, and what there is to type."""

import pytest
from measurements import S, measured, sampled

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.job import Job
from dltui.model.units import percent
from dltui.report.predictions import advice_words, gain_words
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
    assert f"Modelled gain of {workers.setting}: about +" in advice_words(workers)


def test_a_step_that_waits_for_a_core_is_named_beside_healthy():
    entry = measured(step_wall=S, step_own_cpu=0.4 * S, step_delay=0.5 * S)
    entry.trial.current.wait_ns = 0
    [finding] = findings_of(entry)
    assert finding.cause == "healthy" and finding.advice.startswith("The step waits for a core 50% of the time.")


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


def beside_a_step(threads, **facts):
    return measured(step_wall=S, step_own_cpu=S, step_cpu=threads * S, **facts)


@pytest.mark.parametrize(
    ("change", "is_withheld"),
    [
        (Change(workers=8), True),
        (Change(workers=5), False),
        (Change(workers=8, cores=16), False),
        (Change(workers=8, step_ms=10), False),
        (Change(workers=4, prefetch=8), False),
    ],
)
def test_the_model_itself_withholds_what_would_crowd_the_step(change, is_withheld):
    prediction = Evidence(beside_a_step(3)).model.predict(change)
    assert (prediction.gain is None) == is_withheld
    assert ("own threads" in (prediction.withheld or "")) == is_withheld


def test_the_threads_of_a_job_on_a_gpu_are_not_crowded():
    assert not Evidence(beside_a_step(3, gpu_wait=S, gpu_idle=S)).crowding.is_crowded_by(8)


def test_threads_are_counted_also_while_they_wait_for_cores():
    entry = measured(step_wall=S, step_own_cpu=S / 2, step_delay=S / 2, step_cpu=S)
    assert Evidence(entry).step_cores_wanted == pytest.approx(2)


def test_a_range_allows_for_cores_that_are_halves_of_one():
    model = Evidence(measured(workers=2)).model
    few, many = model.predict(Change(workers=4)), model.predict(Change(workers=8))
    assert few.gain_interval[0] > 0.7 and not any("more cores share it" in each for each in few.assumes)
    assert many.gain_interval[0] == pytest.approx(1.5, abs=0.1) and "more cores share it" in " ".join(many.assumes)


def test_a_ceiling_allows_for_few_samples_and_for_a_step_that_the_loading_holds_up():
    def ceiling(samples):
        return Evidence(sampled([(samples, "work(row)", "", "fetch")])).gain_without(0.5)

    assert ceiling(50) > ceiling(5000) > 1
    assert Evidence(measured(wait=0.5, step_wall=S, step_own_cpu=S / 2, step_delay=S / 2)).gain(None) == 3


@pytest.mark.parametrize(("wait", "leads"), [(0.09, "healthy"), (0.14, "slow_call")])
def test_needless_work_is_named_as_soon_as_the_job_counts_as_waiting(wait, leads):
    [finding, *_] = findings_of(loading_in(PANDAS, 90, workers=8, wait=wait))
    assert finding.cause == leads and f"waits {percent(wait)}" in finding.evidence


def test_a_small_ceiling_is_no_alarm_where_no_cause_was_observed():
    assert findings_of(loading_in("numpy.einsum", 90, workers=8, wait=0.14))[0].cause == "healthy"


@pytest.mark.parametrize(("load", "is_blamed"), [(0.02, False), (0.3, True)])
def test_a_line_is_not_blamed_for_a_wait_that_is_far_longer_than_its_work(load, is_blamed):
    entry = loading_in("numpy.einsum", 90, wait=0.3)
    for name in ("fetch.wall", "fetch.cpu", "fetch.own_cpu"):
        entry.trial.current.counts[name] *= load
    assert any(each.cause == "slow_call" for each in findings_of(entry)) == is_blamed


def test_advice_for_workers_also_says_how_to_make_the_costliest_work_cheaper():
    finding = findings_of(loading_in("tokenizers.Tokenizer.encode", 55))[0]
    assert finding.cause == "too_few_workers" and "tokenise them once" in finding.advice


def test_a_slow_worker_init_fn_is_named_with_its_line():
    entry = measured(wait=0.5, computing=0, worker_inits=40, worker_init_wall=40 * 0.45 * S)
    totals = entry.trial.current
    totals.counts["fetch.wall"] = S
    totals.epoch_starts.count, totals.epoch_starts.ns = 10, 5 * S
    entry.trial.sites |= {"made": "train.py:9", "starts": "train.py:3"}
    finding = findings_of(entry)[0]
    assert (finding.cause, finding.line) == ("epoch_restart", "train.py:3") and "450 ms in" in finding.evidence


def test_advice_for_workers_also_names_the_needless_work():
    finding = findings_of(loading_in(PANDAS, 55))[0]
    assert finding.cause == "too_few_workers" and "Or remove the cause" in finding.advice
    assert finding.evidence.count("pandas indexing") == 1
