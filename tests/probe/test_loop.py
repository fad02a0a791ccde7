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
    print(json.dumps(spent))
"""


@pytest.mark.slow
@pytest.mark.alone
def test_each_part_has_the_time_that_the_job_measured():
    done, _ = watched(sys.executable, write("train.py", JOB))
    parts = {part["name"]: part for part in json.loads(Path("run.json").read_text())["job"]["time_shares"]}
    for name, seconds in json.loads(done.stdout).items():
        assert parts[name]["seconds"] == pytest.approx(seconds, rel=0.5), parts
    assert (parts["save()"]["code"], parts["save()"]["count"]) == ("time.sleep(1)", 2)
    assert sum(part["share"] for part in parts.values()) == pytest.approx(1)
