"""DALI's ways of giving batches, its kinds of callback, and a command that is held at a pipeline."""

import os
import subprocess

import pytest
from jobs import watched
from real_frameworks import PYTHON_VARIABLE
from support import PATIENCE_S, cli, newest_session, write

PYTHON = os.environ.get(PYTHON_VARIABLE)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason=f"{PYTHON_VARIABLE} names no Python with the loader libraries"),
]

PIPELINES = """
    import sys, time, zlib
    import numpy
    from nvidia.dali import fn, pipeline_def

    PAUSE_S = 0 if "unpaused" in sys.argv else 0.02  # With less, a loader would end too soon for a verdict.

    def read(info):
        if info.idx_in_epoch >= 60:
            raise StopIteration
        time.sleep(PAUSE_S)  # reads
        return numpy.full(3, info.idx_in_epoch, numpy.float32)

    def quick(info):
        if info.idx_in_epoch >= 60:
            raise StopIteration
        return numpy.full(3, info.idx_in_epoch, numpy.float32)

    def augment(values):
        time.sleep(PAUSE_S)  # augments
        return values + 1

    @pipeline_def(batch_size=4, num_threads=1, device_id=None)
    def make(source, parallel=False, function=None):
        values = fn.external_source(source, batch=False, parallel=parallel)
        return (fn.python_function(values, function=function) if function else values) + fn.random.uniform()

    def epochs_of(pipeline, take, count=3):
        checksum = 0
        for _ in range(count):
            try:
                while True:
                    checksum = zlib.crc32(take(), checksum)
                    time.sleep(0.001)
            except StopIteration:
                pipeline.reset()
        return checksum
"""
EVERY_WAY = """
    import threading
    from pipelines import *

    in_workers = make(read, parallel=True, py_num_workers=2, seed=1)
    in_workers.start_py_workers()
    print(epochs_of(in_workers, lambda: in_workers.run()[0].as_array()))

    scheduled = make(read, seed=1)
    def take():
        scheduled.schedule_run()
        values = scheduled.share_outputs()[0].as_array().copy()
        scheduled.release_outputs()
        return values
    print(epochs_of(scheduled, take), sorted(vars(scheduled)))

    from nvidia.dali.plugin.jax import DALIGenericIterator
    iterator = DALIGenericIterator(make(quick, function=augment, seed=1), ["values"], auto_reset=True)
    print([zlib.crc32(numpy.asarray(batch["values"])) for _ in range(3) for batch in iterator])
    print(sorted(vars(iterator)), len(threading.enumerate()))
"""
OTHER_INSIDES = """
    from pipelines import *
    from nvidia.dali import Pipeline

    Pipeline._ops = property(lambda self: vars(self)["_nodes"], lambda self, value: vars(self).update(_nodes=value))
    pipeline = make(quick, seed=1)
    print(epochs_of(pipeline, lambda: pipeline.run()[0].as_array()))
"""
UNSEEDED = """
    from pipelines import *

    train_pipeline = make(quick)
    while True:
        train_pipeline.schedule_run()
        train_pipeline.share_outputs()
        train_pipeline.release_outputs()
"""


@pytest.fixture(autouse=True)
def pipelines():
    return write("pipelines.py", PIPELINES)


def line_marked(file, mark):
    [number] = [number for number, line in enumerate(file.read_text().splitlines(), 1) if line.endswith(f"# {mark}")]
    return f"{file.name}:{number}"


def test_each_way_of_reading_is_one_loader_with_its_own_line_and_advice(pipelines):
    command = [PYTHON, write("job.py", EVERY_WAY)]
    bare = subprocess.run([*command, "unpaused"], capture_output=True, text=True, check=True, timeout=PATIENCE_S)
    done, trials = watched(*command)
    assert done.stdout.startswith(bare.stdout) and "figures are missing" not in done.stderr

    expected = [
        ("external_source read", 2, "reads", "'py_num_workers': 2"),
        ("external_source read", 1, "reads", "parallel=True"),
        ("python_function augment", 1, "augments", "python_function runs on one thread"),
    ]
    for trial, entry, (stage, threads, mark, advice) in zip(trials, newest_session().entries(), expected, strict=True):
        assert 30 <= trial["calls"] <= 45 and trial["samples"] == 4 * trial["calls"]
        assert trial["state"] == "starved"
        assert entry.trial.flow[stage] == threads
        assert advice in str(entry.trial.traits["stages"][stage])
        assert trial["hot_lines"][0]["line"].split()[0] == line_marked(pipelines, mark)


def test_a_release_with_other_insides_loses_only_its_stages():
    _, [trial] = watched(PYTHON, write("job.py", OTHER_INSIDES))
    assert trial["calls"] >= 30 and not trial["stages"]
    [entry] = newest_session().entries()
    assert "not built as dltui expects" in entry.trial.traits["unexposed"]


def test_an_unseeded_pipeline_is_verified_across_the_end_of_an_epoch(pipelines):
    command = ["--", PYTHON, write("job.py", UNSEEDED)]
    assert "Two runs gave the same data" in cli("verify", "--batches", 15, *command).stdout
    baseline = newest_session().folder
    pipelines.write_text(pipelines.read_text().replace("info.idx_in_epoch, numpy", "info.idx_in_batch, numpy"))
    assert "different" in cli("verify", "--against", baseline, *command, status=3).stdout.lower()
