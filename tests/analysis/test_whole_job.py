"""Verdicts on a job as a whole: its ranks share a machine, wait for each other, and feed asynchronous GPUs."""

import pytest
from box import S, box, taking_turns
from measurements import measured

from dltui.analysis.accounting import time_shares
from dltui.analysis.findings import Finding, findings_of
from dltui.analysis.findings.ranking import in_order_of_gain
from dltui.analysis.forecast import Change, Forecasts
from dltui.analysis.job import Job
from dltui.analysis.ranks import slowest
from dltui.model.histogram import Histogram
from dltui.session.reading import Entry
from dltui.session.state import EpochOpening, EpochPosition, Failure, SlowSample
from dltui.session.totals import StageTotals, Tally


def findings(entries, at=0):
    return findings_of(entries[at], Job(entries))


@pytest.mark.parametrize(
    ("facts", "cause", "words"),
    [
        ({}, "too_few_workers", "8 ranks keep only 56.0 of 64 cores"),
        (
            {"workers": 15, "computing": 7 / 15, "delayed": 8 / 15, "wait": 0.42},
            "cpu_saturated",
            "8 ranks keep 64.0 of 64",
        ),
        (
            {"quota": 32, "computing": 0.5, "delayed": 0.5, "throttled": 0.5},
            "cpu_limited",
            "quota holds the loading to 32",
        ),
        ({"cores_a_rank": 8, "workers": 8, "computing": 7 / 8, "delayed": 1 / 8}, "cpu_saturated", "64.0 of 64"),
        ({"threads": 20, "helpers": 0.8, "computing": 7 / 6, "delayed": 0.3}, "oversubscribed", "768 threads"),
        ({"computing": 0.5, "delayed": 0.5, "others": 32}, "cpu_saturated", "other processes 32.0"),
        ({"wait": 100 / 110, "gpu": 0.91}, "healthy", "GPU is idle for only 9%"),
        ({"load": 0.3, "wait": 0.4, "pin_ms": 99}, "slow_pinning", "99 ms"),
        ({"load": 0.6, "wait": 0.4, "pin_ms": 99}, "slow_pinning", "the workers 60%"),
        ({"wait": 0.19, "calls": 5000, "receive_ms": 3}, "too_few_workers", "waits 19%"),
        ({"computing": 0.15, "wait": 0.6}, "io_wait", "off the CPU 85%"),
        ({"wait": 0.02, "load": 0.5, "leak": 1e7}, "memory_growth", "runs out in 83 min"),
    ],
)
def test_a_box_of_64_cores(facts, cause, words):
    leading = findings(box(**facts))[0]
    assert (leading.cause, words in leading.evidence) == (cause, True), leading


def test_eight_spare_cores_give_a_sixth_and_no_more():
    [finding] = findings(box())
    assert "from 6 to 7" in finding.advice
    assert 0.08 < finding.predicted_gain <= 1 / 6 and finding.gain < 0.22


def test_more_readers_may_gain_nothing_until_a_second_count_has_been_seen():
    finding = findings(box(computing=0.15, wait=0.6))[0]
    assert "if storage keeps up" in finding.advice and finding.predicted_interval[0] == 0 < finding.predicted_gain
    before, after = box(computing=0.15, wait=0.6, ranks=1), box(workers=12, computing=0.075, wait=0.6, ranks=1)
    finding = findings([*before, Entry(2, after[0].trial, before[0].node)], 1)[0]
    assert "at its limit" in finding.evidence and "Adding workers will not help" in finding.advice


def test_storage_is_not_full_while_the_workers_are_mostly_idle():
    before = box(computing=0.15, wait=0.02, load=0.1, ranks=1)
    after = box(workers=12, computing=0.075, wait=0.02, load=0.1, ranks=1)
    entries = [*before, Entry(2, after[0].trial, before[0].node)]
    assert Forecasts().model(Job(entries), entries[1]).predict(Change(faster=(("step", 2),))).gain > 0.5


def test_ranks_that_are_slow_in_turns_cost_every_step():
    entries = taking_turns()
    entries[0].trial.slowest = [SlowSample(2e8, 8)]
    finding = findings(entries)[0]
    assert finding.cause == "slow_samples" and finding.predicted_gain == pytest.approx(230 / 30 - 1, rel=0.15)
    assert time_shares(Job(entries), entries[0])["other ranks"] == pytest.approx(0.76, abs=0.02)


def test_steps_that_vary_are_not_taken_for_waiting_on_other_ranks():
    entries = box(wait=0.01, load=0.3)
    for entry in entries:
        entry.trial.current.step_times = Histogram.of(range(50 * 10**6, 150 * 10**6, 10**5))
    assert [each.cause for each in findings(entries)] == ["healthy"]


def test_without_a_reading_of_the_gpu_a_finding_says_that_it_may_be_busy():
    assert (
        "GPU may be busy" in findings(box())[0].evidence and "GPU may be busy" not in findings(box(gpu=0.5))[0].evidence
    )
    finding = findings(box(workers=2, wait=0.9, gpu=0.8))[0]
    assert finding.predicted_gain == pytest.approx(0.25, abs=0.01)


def test_a_validation_loaders_gain_is_the_whole_jobs():
    train, val = measured(wait=0.01, step_away=5 * S), measured(workers=2, wait=0.86, computing=0.01, gap_wall=10 * S)
    val = Entry(2, val.trial, train.node)
    val.trial.loader, val.trial.current.epoch_starts = "val (Crops)", Tally(10, 8.6 * S)
    val.trial.current.counts["fetch.wall"] = val.trial.current.counts["fetch.cpu"] = val.trial.current.counts[
        "fetch.own_cpu"
    ] = 0.2 * S
    for finding in (findings([train, val], at)[0] for at in (0, 1)):
        assert finding.cause == "epoch_restart" and finding.predicted_gain == pytest.approx(0.75, abs=0.05)
    shares = time_shares(Job([train, val]), train)
    assert shares["validation"] == pytest.approx(0.5, abs=0.01) and sum(shares.values()) == pytest.approx(1)


def test_a_plain_receive_is_no_fault():
    entry = measured(workers=2, wait=0.2, handoff_batches=800, handoff_tensors=1600, fetch_wall=S)
    entry.trial.current.latency = Histogram.of([2_500_000] * 800)
    entry.trial.current.stages["receive"] = StageTotals(800, 0, 2 * S, S, 1)
    assert [each.cause for each in findings([entry])] == ["healthy"]


@pytest.mark.parametrize(("visits", "is_blamed"), [(1, False), (3, True)])
def test_a_sample_that_is_fine_on_another_visit_is_not_blamed(visits, is_blamed):
    entry = measured(computing=0.1)
    entry.trial.current.sample_times, entry.trial.current.epoch_starts = (
        Histogram.of([10**6] * 3000 + [10**9] * 20),
        Tally(3, 1),
    )
    entry.trial.slowest = [SlowSample(S, 7, "big.tif", visits)]
    finding = next(each for each in findings([entry]) if each.cause == "slow_samples")
    assert ("big.tif" in finding.evidence, "drop" in finding.advice) == (is_blamed, is_blamed)


@pytest.mark.parametrize(("changeable", "words"), [(["workers"], "dltui set workers="), ([], "for the next run")])
def test_a_live_change_is_advised_only_where_the_job_would_take_it(changeable, words):
    entry = measured()
    entry.trial.traits = {"changeable": changeable}
    assert words in findings([entry])[0].advice


@pytest.mark.parametrize(
    ("openings", "are_alike"),
    [
        ([(1, 5, None)] * 8, True),
        ([(1, rank, None) for rank in range(8)], False),
        ([(1, rank, 9) for rank in range(8)], True),
        ([(rank // 2, rank // 2, None) for rank in range(8)], False),
    ],
    ids=["the same", "data of their own", "the same files, augmented", "pairs that split a model"],
)
def test_ranks_are_duplicates_only_if_their_data_is_the_same(openings, are_alike):
    entries = box(wait=0.01)
    for entry, (order, contents, paths) in zip(entries, openings, strict=True):
        entry.trial.openings = [EpochOpening(1, order, True, contents, paths)]
    assert (findings(entries)[0].cause == "duplicate_samples") == are_alike


@pytest.mark.parametrize(
    ("place", "cause"), [(EpochPosition(1, 101, False), "uneven_ranks"), (EpochPosition(1, 110, True, 110), "healthy")]
)
def test_uneven_ranks_are_a_fault_only_if_one_is_left_waiting(place, cause):
    entries = box(wait=0.01, ranks=2)
    entries[0].trial.position, entries[1].trial.position = place, EpochPosition(1, 100, True, 100)
    entries[0].trial.status = entries[1].trial.status = "done"
    assert findings(entries)[0].cause == cause


@pytest.mark.parametrize(
    ("cpu", "code", "inside", "is_hung"),
    [
        (0, "lock.acquire()", [], True),
        (1, "evaluate(broadcast=True)", [], False),
        (1, "sync(x)", ["distributed_c10d.py:2810 in all_reduce"], True),
    ],
)
def test_a_hang_outside_next_is_told_from_a_long_computation(cpu, code, inside, is_hung):
    entry = measured(wait=0.01)
    entry.node.t, entry.trial.stepping_since, entry.trial.processes = 30, 10, [{"name": "consumer", "cpu": cpu}]
    entry.trial.stacks, entry.trial.code = {"consumer": [*inside, "train.py:9 in main"]}, {"train.py:9": code}
    finding = findings([entry])[0]
    assert (finding.cause, finding.code) == (("stalled", code) if is_hung else ("healthy", None))


@pytest.mark.parametrize(("at", "was_raised", "is_named"), [(11, False, False), (11, True, True), (5, False, True)])
def test_a_load_that_fails_after_the_last_call_is_no_fault(at, was_raised, is_named):
    entry = measured(wait=0.01)
    trial = entry.trial
    trial.status, trial.first_failure, trial.traits = "done", at, {"has_failed_call": was_raised}
    trial.failures = [Failure("fetch", "FileNotFoundError", 7)]
    assert (findings([entry])[0].cause == "failing_samples") == is_named


def test_a_hang_is_a_part_of_the_jobs_time():
    entry = measured(wait=0.01)
    entry.trial.stepping_since, entry.trial.last_seen_stuck = 10, 40
    assert time_shares(Job([entry]), entry)["unfinished step"] == pytest.approx(0.75, abs=0.01)


def test_a_leak_stays_in_the_summary_after_the_workers_have_ended():
    entries = box(wait=0.02, load=0.5, leak=1e7, ranks=1)
    trial = entries[0].trial
    trial.status, trial.last_call = "done", 985
    trial.trends["memory"].points.append((986, 0))
    assert findings(entries)[0].cause == "memory_growth"


def test_a_loader_that_hardly_computes_gains_from_workers_though_others_fill_the_cores():
    entries = box(ranks=1, workers=1, computing=0.02, delayed=0.03, wait=0.75, others=64)
    usage = entries[0].trial.current.usage
    usage.cpu_s, usage.consumer_cpu_s = 5, 3
    assert Forecasts().model(Job(entries), entries[0]).predict(Change(workers=4)).gain > 1


def test_from_outside_no_more_workers_are_advised_than_there_are_cores():
    entry = measured(workers=4, wait=0.9)
    entry.trial.level = "stacks"
    entry.trial.current.counts |= {"spied.stacks": 500, "spied.waiting": 450}
    assert "from 4 to about 8." in findings([entry])[0].advice


def test_loads_that_only_just_count_as_slow_are_not_in_the_number():
    entry = measured(computing=0.1)
    entry.trial.current.sample_times = Histogram.of([10**5] * 3000 + [3 * 10**6] * 80 + [10**9] * 10)
    entry.trial.slowest = [SlowSample(S, 7)]
    finding = next(each for each in findings([entry]) if each.cause == "slow_samples")
    assert finding.evidence.startswith("10 loads of 3,090 took 9")


@pytest.mark.parametrize(("ceiling", "leads"), [(0.49, "slow_samples"), (1.5, "padding")])
def test_a_ceiling_in_the_step_leads_only_if_it_is_well_above_the_waits_gain(ceiling, leads):
    wait = Finding("slow_samples", "", "", "", predicted_gain=0.37, predicted_interval=(0.16, 0.46))
    step = Finding("padding", "", "", "", gain=ceiling)
    assert in_order_of_gain([wait], [step])[0].cause == leads


def test_of_ranks_that_wait_alike_none_is_the_slowest():
    entries = box(wait=0.26)
    entries[3].trial.current.wait_ns *= 1.05
    assert slowest(entries) == []
    entries[3].trial.current.wait_ns *= 1.5
    assert slowest(entries) == [entries[3]]


def test_a_healthy_loader_says_that_the_headlines_wait_is_of_all_loaders():
    train, val = measured(wait=0.09, step_away=2 * S), measured(wait=0.09, gap_wall=10 * S)
    val.trial.loader = "val (Crops)"
    [finding] = findings([train, Entry(2, val.trial, train.node)])
    assert finding.cause == "healthy" and "for all of its loaders, 9% for this one" in finding.evidence
