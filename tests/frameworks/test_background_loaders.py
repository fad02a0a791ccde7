"""What loaders that work in the background share: their stages, and joining one late."""

import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from running_jobs import attached_until, forked
from support import newest_session, until, write

from dltui.frameworks import Stages
from dltui.probe.transport.reporter import Reporter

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
