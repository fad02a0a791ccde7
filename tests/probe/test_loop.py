"""A real job's account, against the job's own timers."""

import json
import sys
from pathlib import Path

import pytest
from jobs import watched
from support import write

JOB = """
    import collections, contextlib, json, time, dltui
    spent = collections.Counter()

    @contextlib.contextmanager
    def clock(name):
        began = time.perf_counter()
        yield
        spent[name] += time.perf_counter() - began

    def batches(count, name):
        for index in range(count):
            with clock(name):
                time.sleep(0.005)
            yield [index]

    def save():
        with clock("save()"):
            time.sleep(1)

    began = time.perf_counter()
    wrapped = (batch for batch in dltui.watch(batches(90, "waiting for data"), "inner"))
    for step, _ in enumerate(dltui.watch(wrapped), 1):
        with clock("steps"):
            time.sleep(0.01)
        with clock("augment"), dltui.span("augment"):
            time.sleep(0.005)
        if step % 40 == 0:
            for _ in dltui.watch(batches(20, "waiting for validation data"), "val"):
                with clock("validation"):
                    time.sleep(0.015)
            save()
    print(json.dumps([spent, time.perf_counter() - began]))
"""


@pytest.mark.slow
@pytest.mark.alone
def test_each_part_has_the_time_that_the_job_measured():
    done, trials = watched(sys.executable, write("train.py", JOB))
    parts = {part["name"]: part for part in json.loads(Path("run.json").read_text())["job"]["time_shares"]}
    spent, whole_s = json.loads(done.stdout)
    # On a crowded machine, the job may lose time outside its timers, or in what is then rightly a pause.
    leeway_s = 0.1 + 2 * whole_s - sum(spent.values()) - sum(parts[name]["seconds"] for name in spent)
    for name, seconds in spent.items():
        assert parts[name]["seconds"] == pytest.approx(seconds, abs=max(leeway_s, 0.1)), parts
    assert all(part["name"] != "augment" for trial in trials for part in trial["loading"])
    assert parts["save()"]["code"] == "time.sleep(1)"
    assert sum(part["share"] for part in parts.values()) == pytest.approx(1)
