"""What TensorFlow and Keras are doing as a dataset is read."""

from __future__ import annotations

import sys
from dataclasses import replace

from dltui.model.loader_names import TRAINING, VALIDATION
from dltui.probe.job.naming import Origin
from dltui.probe.safety.frames import module_of, outward

CONTEXT = "tensorflow.python.eager.context"
_STAGE_FUNCTIONS = "tensorflow.python.data.ops.structured_function"
_KERAS = ("keras.", "tf_keras.")
_ROLES = {"fit": TRAINING, "evaluate": VALIDATION, "predict": "predict", "adapt": "adapt"}


def is_eager() -> bool:
    """Otherwise a graph is being built, and a read only adds an operation to it."""
    return bool(sys.modules["tensorflow"].executing_eagerly())


def is_tracing_a_stage() -> bool:
    """Whether the graph is that of a dataset's own function, such as one that `map` was given."""
    return any(module_of(frame) == _STAGE_FUNCTIONS for frame in outward(sys._getframe()))


def origin_here() -> Origin:
    """One line that calls `fit` reads both the training data and the validation data."""
    origin = Origin.here("tensorflow")
    for frame in outward(sys._getframe()):
        if module_of(frame).startswith(_KERAS) and (role := _ROLES.get(frame.f_code.co_name)):
            return replace(origin, role=role, chain=(*origin.chain, role))
    return origin
