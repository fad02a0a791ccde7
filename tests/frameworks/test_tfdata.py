"""tf.data under Keras, in a traced function and without its statistics."""

import os

import pytest
from jobs import watched
from real_frameworks import PYTHON_VARIABLE
from support import newest_session, write

from dltui.analysis.findings import findings_of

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
