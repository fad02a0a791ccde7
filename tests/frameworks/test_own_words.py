"""Advice for the loaders of other frameworks: their own arguments, with values."""

import os
from collections import Counter

import pytest
from measurements import S, measured

from dltui.analysis.findings import findings_of, undecided
from dltui.analysis.tuning import can_be_tuned
from dltui.engine.attach.spied_stacks import StackReader
from dltui.engine.attach.spy import SpiedFrame, Stack
from dltui.engine.system import procfs
from dltui.session.totals import StageTotals, Totals, UsageTotals

IN_PROCESSES = "Use reels.in_processes."


def starved(threads=1, busy=1.0, cores=0.0, runs_in="python", in_python=0, is_timed=True):
    entry = measured(workers=0, wait=1)
    trial, totals = entry.trial, entry.trial.current
    trial.flow, trial.knobs = {"decode": threads}, {}
    trial.traits = {
        "loads_in_background": True,
        "arguments": {"workers": "n_threads"},
        "settings": {"n_threads": 3},
        "stages": {"decode": {"setting": "n_readers", "runs_in": runs_in, "line": "job.py:4"}},
        "instead_of_threads": IN_PROCESSES,
        "unexposed": "Reading is not seen.",
    }
    stage = StageTotals(100, 0, busy * 10 * S, cores * 10 * S, int(runs_in == "python"))
    totals.stages = {"decode": stage} if is_timed else {}
    totals.usage = UsageTotals(10, 10 * cores, 0, 0)
    totals.counts = {"pipeline.own_cpu": cores * 10 * S, "pipeline.stacks": 50, "pipeline.in_python": in_python}
    return entry


@pytest.mark.parametrize(
    ("job", "cause", "words"),
    [
        ({}, "io_wait", "Raise n_readers from 1"),
        ({"runs_in": "native"}, "io_wait", "Raise n_readers from 1"),
        ({"cores": 1}, "too_few_workers", "only if that work releases the GIL"),
        ({"cores": 1, "in_python": 25}, "too_few_workers", "Raise n_readers from 1"),
        ({"cores": 1, "in_python": 40}, "gil_bound", IN_PROCESSES),
        ({"cores": 1, "threads": 4, "busy": 4}, "gil_bound", IN_PROCESSES),
        ({"cores": 1, "runs_in": "processes", "in_python": 40}, "too_few_workers", "Raise n_readers from 1"),
    ],
)
def test_advice_is_in_the_frameworks_words(job, cause, words):
    [finding] = findings_of(starved(**job))
    assert (finding.cause, finding.where, finding.line) == (cause, "decode", "job.py:4")
    assert words in finding.advice and ("Raise" in finding.advice) == (cause != "gil_bound")


def test_a_stage_that_sleeps_on_a_crowded_machine_still_needs_threads():
    entry = starved(cores=0.02)
    entry.trial.current.usage.machine_cpu_s = 10 * entry.node.machine.cores
    entry.trial.current.counts["pipeline.delay"] = 5 * S
    assert "Raise n_readers" in findings_of(entry)[0].advice


def test_native_work_on_a_crowded_machine_is_not_said_to_wait_for_storage():
    entry = starved(cores=0.06, runs_in="native")
    entry.trial.current.usage.machine_cpu_s = 10 * entry.node.machine.cores
    assert findings_of(entry)[0].cause != "io_wait"


def test_work_that_is_not_timed_is_not_said_to_compute():
    [finding] = findings_of(starved(is_timed=False))
    assert finding.advice == "Raise n_threads from 3 to 12." and finding.evidence.startswith("It is not seen whether")


def test_an_idle_stage_is_not_blamed():
    entry = starved(busy=0.2)
    assert not findings_of(entry) and undecided(entry).endswith("Reading is not seen.")


def with_stage(entry, **facts):
    entry.trial.traits["stages"]["decode"] |= facts
    return entry


def losing(share, entry):
    entry.trial.current.wait_ns = share * 10 * S
    return entry


def crowded(entry):
    entry.trial.current.usage.machine_cpu_s = 10 * entry.node.machine.cores
    return entry


@pytest.mark.parametrize(
    ("entry", "setting"),
    [
        (losing(0.5, starved()), "n_readers=3"),
        (losing(0.5, starved(threads=4, busy=4)), "n_readers=9"),
        (starved(threads=4, busy=4), "n_readers=16"),
        (starved(cores=1), "n_readers=8"),
        (with_stage(losing(0.5, starved()), limits={"n_readers": 1, "buffer": 16}), "n_readers=3"),
        (with_stage(losing(0.5, starved()), limits={"n_readers": 16, "buffer": 1}), "buffer=3"),
        (with_stage(losing(0.5, starved()), limits={"n_readers": 1, "its buffer": 2}), "n_readers=3, buffer=3"),
        (with_stage(losing(0.5, starved(threads=4, busy=4)), limits={"processes": 2}), "processes=5"),
        (with_stage(losing(0.5, starved()), advice="Give it `ahead=True`, and `pool={n}`."), "ahead=True, pool=3"),
        (with_stage(starved(), advice="Move it into a pool of {n}."), None),
    ],
)
def test_the_setting_is_what_to_type_to_keep_up(entry, setting):
    [finding] = findings_of(entry)
    assert finding.setting == setting and "{n}" not in finding.advice and not finding.settings


def test_work_that_holds_the_gil_gets_a_process_for_each_core():
    entry = starved(cores=1, in_python=40)
    entry.trial.traits["instead_of_threads"] = "Give it `processes={n}`."
    assert findings_of(entry)[0].setting == findings_of(crowded(entry))[0].setting == "processes=8"


def test_on_a_crowded_machine_the_argument_is_still_named():
    [finding] = findings_of(crowded(losing(0.5, starved(cores=1))))
    assert (finding.cause, finding.setting) == ("cpu_saturated", "n_readers=3")
    assert "Move the other processes away" in finding.advice


def test_a_job_that_fills_its_own_cores_is_told_which_argument_to_leave():
    [finding] = findings_of(starved(threads=8, busy=8, cores=8))
    assert "Raising n_readers will not help" in finding.advice and finding.setting is None


def test_far_too_many_threads_are_lowered_to_the_cores():
    assert findings_of(starved(threads=64, busy=64, cores=8))[0].setting == "n_readers=8"


def seen_from_outside(waits_in, loads_in=None):
    """The stacks of a job that waits for half of its time, and may load in that call."""
    step = (SpiedFrame(file="/job/train.py", number=9, function="main"),)
    wait = (
        *step,
        waits_in,
        *((loads_in, SpiedFrame(file="/job/train.py", number=3, function="load")) if loads_in else ()),
    )
    stacks = Counter({Stack(thread="1", is_main=True, frames=frames): 100 for frames in (step, wait)})
    reading = StackReader(procfs.stat(os.getpid())).of_consumer(stacks, has_workers=False)
    entry = measured(workers=0)
    entry.node.attached, entry.trial.level, entry.trial.knobs = 1, "stacks", {}
    entry.trial.traits = reading.setup["traits"]
    entry.trial.current = Totals(counts=dict(reading.counts), stacks=reading.stacks, usage=UsageTotals(10, 0.1, 0, 0))
    return entry


def in_library(path, function):
    return SpiedFrame(file=f"/env/site-packages/{path}.py", number=1, function=function)


@pytest.mark.parametrize(
    ("path", "function", "argument"),
    [
        ("nvidia/dali/pipeline", "run", "py_num_workers"),
        ("grain/_src/python/dataset/dataset", "__next__", "num_threads"),
        ("tensorflow/python/data/ops/iterator_ops", "_next_internal", "num_parallel_calls"),
        ("torchdata/nodes/base_node", "__next__", "ParallelMapper"),
        ("spdl/pipeline/_pipeline", "get_item", "concurrency"),
    ],
)
def test_from_outside_each_framework_is_advised_in_its_own_words(path, function, argument):
    entry = seen_from_outside(in_library(path, function))
    [finding] = findings_of(entry)
    assert argument in finding.advice and "Try 3 times as many" in finding.advice
    assert not can_be_tuned(entry)


def test_from_outside_a_source_that_loads_in_the_call_gets_a_value():
    entry = seen_from_outside(
        in_library("nvidia/dali/pipeline", "run"), in_library("nvidia/dali/external_source", "get_batch")
    )
    assert findings_of(entry)[0].setting == "parallel=True, py_num_workers=3"


def test_tuning_is_offered_only_where_a_setting_can_change():
    assert can_be_tuned(seen_from_outside(in_library("torch/utils/data/dataloader", "__next__")))
    entry = starved()
    entry.trial.kind, entry.trial.traits["loader"] = "pipeline", "reel"
    assert not can_be_tuned(entry)
    entry.trial.traits["changeable"] = ["workers"]
    assert can_be_tuned(entry)
    entry.node.mode, entry.trial.knobs = "live", {"torch_threads": 1}
    assert not can_be_tuned(entry)
    entry.trial.knobs["threads"] = 2
    assert can_be_tuned(entry)
