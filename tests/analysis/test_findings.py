"""Causes from exact, made-up measurements; then the tour's real loaders, where timing cannot change the answer."""

import itertools
import json
import math
import random
import subprocess
import sys

import pytest
from measurements import S, measured
from support import TESTS, bench
from warm import warm_processes  # noqa: F401

from dltui.analysis.findings import findings_of, undecided
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.growth import steady_slope
from dltui.model.histogram import Histogram
from dltui.model.resources import bundled
from dltui.session.series import Trend
from dltui.session.state import SlowSample
from dltui.session.totals import StageTotals, Tally, UsageTotals
from dltui.sources.samples import samples

CAUSES = (
    "healthy too_few_workers cpu_saturated io_wait slow_collate handoff slow_samples epoch_restart oversubscribed "
    "cpu_limited gil_bound slow_rank memory_growth shm_pressure fd_growth duplicate_samples repeated_randomness "
    "poor_shuffle failing_samples stalled iterator_restart slow_sampler idle_workers shared_handle gc_pauses "
    "slow_pinning consumer_work uneven_ranks repeated_order bad_values padding slow_call short_prefetch unseen_ranks"
)


def causes(entry):
    return [finding.cause for finding in findings_of(entry)]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"wait": 0.02}, ["healthy"]),
        ({}, ["too_few_workers"]),
        ({"workers": 16, "computing": 0.5, "delayed": 0.5}, ["cpu_saturated"]),
        ({"computing": 0.1}, ["io_wait"]),
        ({"collate": 0.8}, ["too_few_workers", "slow_collate"]),
        ({"collate": 0.3, "computing": 0.2}, ["io_wait", "slow_collate"]),
        ({"computing": 2, "helpers": 0.9, "threads": 36}, ["oversubscribed", "cpu_saturated"]),
        ({"workers": 8, "computing": 0.8, "helpers": 0.5, "threads": 36}, ["oversubscribed", "cpu_saturated"]),
        ({"computing": 0.5, "delayed": 0.5, "cpus": "0-1"}, ["cpu_limited", "cpu_saturated"]),
        ({"workers": 1, "helpers": 0.95, "threads": 12}, ["gil_bound"]),
    ],
)
def test_causes_follow_from_the_physics(facts, expected):
    assert causes(measured(**facts)) == expected


@pytest.mark.parametrize(
    ("threads", "cores_used", "cores_awaited", "between_epochs", "expected"),
    [
        (2, 2, 0, 0, ["too_few_workers"]),
        (16, 0.3, 0, 0, ["io_wait"]),
        (16, 1, 0, 0, ["gil_bound"]),
        (16, 6, 10, 0, ["cpu_saturated"]),
        (8, 4, 0, 0.5, ["epoch_restart", "cpu_saturated"]),
    ],
)
def test_causes_in_a_pipeline(threads, cores_used, cores_awaited, between_epochs, expected):
    entry = measured(workers=0, wait=1)
    totals, running = entry.trial.current, 10 * S * (1 - between_epochs)
    entry.trial.flow, totals.epoch_starts = {"decode": threads}, Tally(5, S / 10)
    totals.latency, totals.usage = Histogram.of([int(running / 100)] * 100), UsageTotals(10, 10 * cores_used, 0, 0)
    totals.stages = {"decode": StageTotals(100, 0, threads * running, cores_used * 10 * S, 1)}
    totals.counts = {"pipeline.own_cpu": cores_used * 10 * S, "pipeline.delay": cores_awaited * 10 * S}
    assert causes(entry) == expected


def test_saturation_names_the_costliest_stage_and_the_gain_is_bounded_by_the_wait():
    [finding] = findings_of(measured(workers=8, wait=0.5))
    assert (finding.where, finding.gain) == ("decode", pytest.approx(1)) and "Raise" not in finding.advice


def test_a_cold_page_cache_is_told_from_slow_storage():
    entry = measured(computing=0.1, fetch_disk=5e8)
    assert "page cache is cold" in findings_of(entry)[0].evidence
    entry.trial.current.epochs = Tally(2, 9 * S)
    assert "steadily slow" in findings_of(entry)[0].evidence


def test_slow_samples_are_not_a_scheduler_at_work():
    for delayed, expected in ((0, True), (0.9, False)):
        entry = measured(computing=0.1, delayed=delayed)
        entry.trial.current.sample_times = Histogram.of([10**6] * 3000 + [10**9] * 20)
        entry.trial.slowest = [SlowSample(S, 7, "big.tif")]
        assert (causes(entry)[0] == "slow_samples") == expected
        assert not expected or "index 7 (big.tif)" in findings_of(entry)[0].evidence


def test_a_rare_stall_that_holds_up_all_workers_is_named():
    entry, ms = measured(wait=0.3, computing=0.1), 10**6
    totals = entry.trial.current
    totals.counts["fetch.wall"] = totals.stages["decode"].wall_ns = 28 * S
    totals.sample_times = Histogram.of([7.8 * ms] * 3197 + [1000 * ms] * 3)
    totals.batch_times = Histogram.of([250 * ms] * 97 + [1250 * ms] * 3)
    totals.latency = Histogram.of([3 * ms] * 97 + [900 * ms] * 3)
    entry.trial.slowest = [SlowSample(S, 7, "big.tif")]
    assert causes(entry)[0] == "slow_samples"


def test_restarts_and_hand_off():
    entry = measured(wait=0.5)
    entry.trial.current.epoch_starts = Tally(5, 4.8 * S)
    assert causes(entry)[0] == "epoch_restart"
    entry = measured(handoff_batches=100, handoff_tensors=25_600, fetch_wall=2 * S)
    entry.trial.current.stages["receive"] = StageTotals(100, 0, 8 * S, 5 * S, 1)
    assert causes(entry) == ["handoff"] and "256 tensors" in findings_of(entry)[0].evidence


@pytest.mark.parametrize(
    ("level", "grows"),
    [
        (lambda t: 20 * t, True),
        (lambda t: 20 * min(t, 5), False),
        (lambda t: 20 * min(t, 8), False),
        (lambda t: 200 * (1 - math.exp(-t / 2)), False),
        (lambda t: 100 * (t > 5), False),
        (lambda t: 50 * (t % 2), False),
    ],
)
def test_a_leak_is_told_from_a_level_that_settles(level, grows):
    chance = random.Random(0)
    points = [(t / 2, level(t / 2) + chance.gauss(0, 1)) for t in range(21)]
    assert (steady_slope(points, 12) is not None) == grows


@pytest.mark.parametrize(("rate", "seconds", "leaks"), [(1e7, 10, False), (1e7, 200, True), (1e8, 10, True)])
def test_a_heap_that_fragments_under_large_batches_is_no_leak(rate, seconds, leaks):
    entry = measured(wait=0.01, handoff_batches=100, handoff_bytes=100 * 2e7)
    entry.trial.trends = {"memory": Trend([(t, t * rate) for t in range(seconds + 1)])}
    assert ("memory_growth" in causes(entry)) == leaks


def test_what_runs_out_first_leads_with_its_time_left():
    entry = measured(wait=0.01)
    entry.node.system = {"available": 6e9, "shm_size": 64e6, "shm_used": 1e6}
    entry.trial.processes = [{"name": "worker 0", "files": 500, "files_limit": 1000}] * 2
    entry.trial.trends = {
        name: Trend([(t, t * rate) for t in range(11)]) for name, rate in (("memory", 1e7), ("files", 50))
    }
    files, memory, _ = findings_of(entry)
    assert (files.cause, memory.cause) == ("fd_growth", "memory_growth")
    assert "in 10 s" in files.evidence and "in 10 min" in memory.evidence
    entry.trial.trends = {"shm": Trend([(0, 60e6)])}
    assert causes(entry)[0] == "shm_pressure"


def test_too_little_evidence_is_said():
    entry = measured()
    entry.trial.current.latency = Histogram.of([10**6])
    assert causes(entry) == [] and undecided(entry).startswith("Too little evidence")


def test_each_cause_has_a_sample_and_each_script_a_cause():
    causes = {cause.name for cause in all_causes()}
    assert causes >= set(CAUSES.split()) and {f"sample:{name}" for name in causes} <= set(samples())
    assert causes == {path.stem for path in (bundled("samples") / "causes").glob("*.py")}


@pytest.mark.slow
def test_each_sample_gives_batches_with_and_without_its_cure():
    done = subprocess.run([sys.executable, TESTS / "helpers/every_sample.py"], capture_output=True, text=True)
    assert json.loads(done.stdout or "{}") == {cause.name: 0 for cause in all_causes()}, done.stderr


def test_an_iterables_calls_are_judged_alike_in_a_trial_and_in_a_job():
    for mode, (computing, expected) in itertools.product(
        ("bench", "run"), {0.05: "io_wait", 1: "too_few_workers"}.items()
    ):
        entry = measured(workers=0, wait=0.9)
        entry.node.mode, entry.trial.current.stages = mode, {}
        entry.trial.current.counts = {"call.wall": S, "call.cpu": computing * S, "call.own_cpu": computing * S}
        assert causes(entry) == [expected]


@pytest.mark.parametrize(
    ("cause", "cure"),
    [
        ("duplicate_samples", "sharded"),
        ("repeated_randomness", "reseed"),
        ("failing_samples", "skip_corrupt"),
        ("stalled", "timeout"),
    ],
)
@pytest.mark.slow
def test_a_fault_is_found_in_a_real_loader_and_its_cure_works(cause, cure):
    trials = bench(
        f"sample:{cause}",
        "--set",
        f"{cure}=false,true",
        "--set",
        "step_ms=5",
        "--set",
        "start_method=fork",  # other workers can take longer than the timeout to start
        "--calls",
        60,
        "--timeout",
        8 if cause == "stalled" else 60,
        status=None,
    )
    before, after = ([finding["cause"] for finding in trial["findings"]] for trial in trials)
    assert before[0] == cause and cause not in after and trials[1]["status"] == "done"


@pytest.mark.slow
def test_a_weak_shuffle_is_found_and_plain_order_is_not():
    trials = bench("sample:poor_shuffle", "--set", "buffer_size=16,1,20000", "--set", "step_ms=0", "--calls", 60)
    assert [any(each["cause"] == "poor_shuffle" for each in trial["findings"]) for trial in trials] == [
        True,
        False,
        False,
    ]
