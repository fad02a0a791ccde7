"""Verdicts on what the training loop does: to its dataset, with its batches, and besides its model."""

import pytest
from measurements import S, measured

from dltui.analysis.findings import findings_of
from dltui.model.stack_samples import BACKWARD, FORWARD, STEP, StackSample
from dltui.session.totals import Tally
from dltui.session.traced import LoadingStep, TracedUnit


def stale(own=(), persist=True, have_restarted=False, name="dataset.size"):
    entry = measured(wait=0.01)
    lines = {name: "train.py:7"}
    entry.trial.traits = {
        "stale": {"lines": lines, "persist": persist, "have_restarted": have_restarted},
        "changed_by_loading": list(own),
    }
    return findings_of(entry)[0]


def test_a_stale_value_is_named_with_its_line():
    finding = stale(own=["dataset.sizes"])
    assert (finding.cause, finding.line) == ("stale_workers", "train.py:7") and "`dataset.size`" in finding.evidence
    assert "persistent_workers=False" in finding.advice and "persistent" not in stale(persist=False).advice


def test_what_a_look_at_a_sample_changes_is_no_edit():
    assert stale(own=["dataset.rows[3]"], name="dataset.rows[5].image").cause == "healthy"


def restarting(**traits):
    entry = measured(workers=2, wait=0.86, computing=0.01)
    totals = entry.trial.current
    totals.epoch_starts, entry.trial.traits = Tally(10, 8.6 * S), {"changeable": ["persistent"], **traits}
    totals.counts |= {"fetch.wall": 0.2 * S, "fetch.cpu": 0.2 * S, "fetch.own_cpu": 0.2 * S}
    return next(each for each in findings_of(entry) if each.cause == "epoch_restart")


def test_workers_are_kept_only_for_a_dataset_that_the_loop_leaves_alone():
    assert "has not changed" in restarting(edited=[]).advice
    assert "persistent_workers=True, if the loop never changes" in restarting().advice
    assert "persistent_workers" not in restarting(arguments={"workers": "threads"}).advice
    edited = restarting(edited=["dataset.size"])
    assert "persistent" not in edited.advice and "`dataset.size`" in edited.evidence
    assert not (edited.settings or edited.setting or edited.predicted_gain)


@pytest.mark.parametrize(("steps", "is_named"), [(50, True), (0, False)])
def test_discarded_batches_are_a_fault_only_in_a_loop_that_also_trains(steps, is_named):
    entry = measured(wait=0.6, discarded_batches=400, discarded_wall=5 * S, discarded_steps=steps)
    entry.trial.sites["discards"] = "train.py:9"
    finding = findings_of(entry)[0]
    assert (finding.cause == "discarded_batches") == is_named
    if is_named:
        assert (finding.line, finding.gain, finding.gain_basis) == ("train.py:9", pytest.approx(1.5), "ceiling")


@pytest.mark.parametrize("sites", [{"discards": "train.py:9"}, {}])
def test_a_resume_is_named_while_it_is_under_way(sites):
    entry = measured(wait=0.99, discarded_batches=60, discarded_wall=2 * S)
    entry.trial.sites = sites
    assert (findings_of(entry)[0].cause == "discarded_batches") == bool(sites)


@pytest.mark.parametrize("winds_forward", [True, False])
def test_waits_for_a_core_do_not_hide_a_resume(winds_forward):
    entry = measured(wait=0.98, discarded_batches=60, discarded_wall=2 * S, discarded_steps=9)
    entry.trial.current.counts |= {"step.wall": S, "step.delay": 0.6 * S}
    entry.trial.sites, entry.trial.traits = {"discards": "train.py:9"}, {"winds_forward": winds_forward}
    assert (findings_of(entry)[0].cause == "discarded_batches") == winds_forward


@pytest.mark.parametrize("visits", [1, 4])
def test_a_stream_is_blamed_for_the_samples_that_it_loads_and_skips(visits):
    entry = measured(wait=0.8)
    entry.trial.traits = {"iterable": True, "stream_filters": [("data.py:4", ["data.py:2", "data.py:3", "data.py:4"])]}
    steps = [LoadingStep("sample", share=1), LoadingStep("data.py:3", True, 0, 0.95, visits)]
    entry.trial.traced["sample"] = TracedUnit(6, steps=steps)
    finding = findings_of(entry)[0]
    assert ((finding.cause, finding.line) == ("discarded_batches", "data.py:4")) == (visits > 1)


@pytest.mark.parametrize(
    ("on_cpu", "lines", "blamed"),
    [
        (0.4, [(STEP, "time.sleep", 60), (STEP, "torch._tensor.Tensor.__repr__", 40)], "train.py:2"),
        (1, [(FORWARD, "", 15), (BACKWARD, "", 25), (STEP, "", 60)], "train.py:3"),
        (1, [(BACKWARD, "", 55), (STEP, "torch.matmul", 45)], None),
        (1, [(FORWARD, "", 30), (BACKWARD, "", 20), (STEP, "torch.nn.functional.ctc_loss", 50)], None),
        (1, [(STEP, "numpy.dot", 100)], None),
        (0.05, [(STEP, "time.sleep", 100)], None),
    ],
)
def test_a_slow_line_is_told_from_a_model_and_from_a_sleep(on_cpu, lines, blamed):
    entry = measured(wait=0.01, step_wall=S, step_own_cpu=on_cpu * S)
    for number, (area, call, count) in enumerate(lines, 1):
        entry.trial.current.stacks[StackSample(area, f"train.py:{number} in f", tuple(call.split()), "").key] = count
    (finding,) = findings_of(entry)
    assert (finding.cause, finding.line) == ("consumer_work" if blamed else "healthy", blamed)
    if blamed:
        assert "loader is not at fault" in finding.evidence and "may cost nothing" in finding.evidence
        assert finding.gain_basis == "ceiling"


@pytest.mark.parametrize("cpu", [0, 1])
def test_a_timeout_is_advised_only_for_a_worker_that_waits(cpu):
    entry = measured(wait=0.01)
    trial, entry.node.t = entry.trial, 20
    trial.waiting_since, trial.last_seen_stuck = 10, 20
    trial.processes = [{"name": "consumer", "cpu": 0}, {"name": "worker 1", "cpu": cpu}]
    trial.stacks, trial.code = {"worker 1": ["data.py:9 in cut"]}, {"data.py:9": "retry()"}
    finding = findings_of(entry)[0]
    assert (finding.cause, finding.line, "timeout" in finding.advice) == ("stalled", "data.py:9", not cpu)
