"""What loaders that work in the background share: their stages, their advice, and joining one late."""

import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from measurements import S, measured
from running_jobs import attached_until, forked
from support import newest_session, until, write

from dltui.analysis.findings import findings_of, undecided
from dltui.frameworks import Stages
from dltui.probe.transport.reporter import Reporter
from dltui.session.totals import StageTotals, UsageTotals

IN_PROCESSES = "Use reels.in_processes."
SPDL_JOB = """
    import itertools, pathlib, time, typing
    vars(typing).setdefault("Self", typing.Any)  # SPDL imports it, and Python 3.10 has none.
    from spdl.pipeline import PipelineBuilder

    def load(index):
        time.sleep(0.02)
        return [index] * 4

    train_pipeline = PipelineBuilder().add_source(itertools.count()).pipe(load).add_sink(2).build(num_threads=2)
    with train_pipeline.auto_stop():
        for expected, batch in enumerate(train_pipeline):
            assert batch[0] == expected
            pathlib.Path("running").touch()
"""


@pytest.fixture
def stages():
    sent = []
    connection = SimpleNamespace(
        reporters=[], lost=False, running=True, sent=sent, start=lambda: None, guarded=lambda action: action()
    )
    connection.send = lambda record, key: sent.append(record)
    return Stages(Reporter(connection, "1")).watch()


def sent(stages, kind):
    stages.reporter.flush()
    return [each for each in stages.reporter.connection.sent if each["type"] == kind]


def calls_and_ns(stages):
    [work] = sent(stages, "work")
    return {name: (calls, ns) for name, calls, ns, *_ in work["stages"]}


def test_a_stage_leaves_out_those_inside_it_and_its_waits(stages, monkeypatch):
    clock = [0]
    for module in ("probe.measure.spans", "frameworks.stage"):
        monkeypatch.setattr(f"dltui.{module}.perf_counter_ns", lambda: clock[0])
    inner, outer = stages.add("map"), stages.add("map")

    def take(ns):
        clock[0] += ns

    outer.run(lambda: (take(1), inner.run(take, 20), outer.wait(take, 300)))
    assert calls_and_ns(stages) == {"map": (1, 20), "map 2": (1, 1)}
    assert not stages.reporter.busy


def test_the_timed_calls_of_a_fast_stage_stand_for_all(stages):
    stage = stages.add("fast")
    assert sum(map(stage.function(abs), range(20_000))) == sum(range(20_000))
    assert len(stages.reporter._spans) < 10_000
    assert 19_500 < calls_and_ns(stages)["fast"][0] <= 20_000


def test_an_error_passes_through_and_counts_once(stages):
    inner, outer = stages.add("inner"), stages.add("outer")
    with pytest.raises(ZeroDivisionError):
        outer.run(inner.function(lambda index: 1 / index), 0)
    [[failure]] = [each["failures"] for each in sent(stages, "failures")]
    assert (failure["stage"], failure["index"]) == ("inner", 0)


def test_a_native_thread_does_not_become_one_of_the_jobs(stages):
    done, before = [], threading.enumerate()
    stage = stages.add("callback")
    sys.modules["_thread"].start_new_thread(lambda: done.append(stage.run(time.sleep, 0)), ())
    until(lambda: done)
    assert set(threading.enumerate()) <= set(before)


def test_queues_and_a_librarys_own_figures_are_reported(stages):
    stage = stages.add("decode", 4, setting="n_readers", runs_in="native")
    stages.add_queue(stage, lambda: (3, 8))
    stages.poll(lambda: stage.add(5, 700))
    stages.sample()
    [[queue]] = [each["queues"] for each in sent(stages, "queues")]
    assert (queue["name"], queue["fill"], queue["capacity"], queue["feeds_consumer"]) == ("decode_queue", 3, 8, True)
    assert calls_and_ns(stages) == {"decode": (5, 700)}
    stage.threads = 6
    assert [each["flow"] for each in sent(stages, "flow")] == [{"decode": 4}, {"decode": 6}]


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
    assert finding.advice == "Raise n_threads from 3." and finding.evidence.startswith("It is not seen whether")


def test_an_idle_stage_is_not_blamed():
    entry = starved(busy=0.2)
    assert not findings_of(entry) and undecided(entry).endswith("Reading is not seen.")


@pytest.mark.slow
def test_a_running_spdl_pipeline_is_adopted_without_its_stages():
    def names_the_line(trials):
        return any(each["level"] == "inside" and "job.py:7" in str(each["findings"]) for each in trials)

    with forked(write("job.py", SPDL_JOB)) as job:
        until(Path("running").exists)
        trials, _ = attached_until(job.pid, "inside", names_the_line)
        Path("running").unlink()
        until(Path("running").exists)
    assert trials[-1]["samples"] == 4 * trials[-1]["calls"] and trials[-1]["latency_ms"]["p50"] > 10
    traits = newest_session().entries()[-1].trial.traits
    assert traits["settings"] == {"num_threads": 2} and "built before dltui came" in traits["unexposed"]
