"""tf.data under Keras, in a traced function and without its statistics."""

import os
import subprocess
from pathlib import Path

import pytest
from jobs import watched
from real_frameworks import PYTHON_VARIABLE
from running_jobs import attached_until, has_calls_inside, started
from support import PATIENCE_S, newest_session, until, write

from dltui.analysis.findings import findings_of
from dltui.engine.attach.hook import Hook
from dltui.report.whole_run import run_verdict

PYTHON = os.environ.get(PYTHON_VARIABLE)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason=f"{PYTHON_VARIABLE} names no Python with the loader libraries"),
]

EVERY_WAY = """\
import time
import keras, numpy, tensorflow as tf

def rows():
    for number in range(100):
        time.sleep(0.01)
        yield numpy.full(4, number / 100, numpy.float32), numpy.float32(1)

slow = tf.data.Dataset.from_generator(rows, output_signature=(tf.TensorSpec([4]), tf.TensorSpec([]))).batch(4)
quick = tf.data.Dataset.from_tensor_slices((numpy.ones((40, 4), "f"), numpy.ones(40, "f"))).batch(2)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", jit_compile=False)
model.fit(slow, validation_data=quick, epochs=3, verbose=0)

@tf.function
def first(iterator):
    return next(iterator)[1]

print(first(iter(quick)).numpy().tolist())

del tf.data.experimental.get_model_proto
print(sum(len(labels) for _, labels in quick.as_numpy_iterator()))
"""
RUNNING = """\
import os, time
import tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras

def after_a_batch(batch, logs=None):
    open("fits", "w").close()
    model.stop_training = os.path.exists("go on")

with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=False)
rows = tf.data.Dataset.from_tensors(([1.0] * 4, 1.0)).repeat(6 * 10**6).batch(6)
model.fit(rows, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=after_a_batch)])

step = tf.function(lambda iterator: next(iterator))
in_graph, from_python, count = iter(tf.data.Dataset.counter()), iter(tf.data.Dataset.counter()), 0
while not os.path.exists("finish"):
    assert step(in_graph) == next(from_python) == count
    open("traced", "w").close()
    count += 1
    time.sleep(0.01)
print("in order")
"""


def test_keras_a_traced_read_and_missing_statistics(tmp_path):
    write(tmp_path / "job.py", EVERY_WAY)
    done, _ = watched(PYTHON, str(tmp_path / "job.py"))
    assert done.stdout.splitlines()[-2:] == ["[1.0, 1.0]", "40"]
    assert "AutoGraph" not in done.stderr

    entries = newest_session().entries()
    [training] = [each for each in entries if each.trial.loader.startswith("train")]
    assert len([each for each in entries if each.trial.loader.startswith("val")]) == 1
    assert findings_of(training)[0].line == "job.py:6"
    [without] = [each for each in entries if "job.py:22" in each.trial.loader]
    assert "gives no figures" in without.trial.traits["unexposed"]


def python_with_the_hook():
    """An environment of this test's own, which borrows the libraries."""
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", "env"], check=True, timeout=PATIENCE_S)
    hook = Hook("env/bin/python")
    (hook.folder / "libraries.pth").write_text(str(Hook(PYTHON).folder))
    hook.install()
    return hook.python


def test_a_running_fit_is_entered_and_reads_in_a_graph_leave_no_verdict():
    with started(python_with_the_hook(), write("job.py", RUNNING)) as job:
        until(Path("fits").exists)
        [trial], _ = attached_until(job.pid, "inside", has_calls_inside)
        totals = newest_session().entries()[0].trial.totals()
        assert trial["loader"].startswith("train") and totals.samples == 6 * totals.calls

        Path("go on").touch()
        until(Path("traced").exists)
        _, said = attached_until(job.pid, "inside", has_calls_inside)
        verdict = run_verdict(newest_session().entries())
        assert "inside a tf.function" in said
        assert verdict.answer.state == "unclear" and "healthy" not in [each.cause for each in verdict.findings]

        Path("finish").touch()
        output, errors = job.communicate(timeout=PATIENCE_S)
    assert (job.returncode, output) == (0, "in order\n") and "AutoGraph" not in errors
