"""How tf.data is recognised, and how its user spells its settings."""

from __future__ import annotations

from dltui.frameworks.contract import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

DATASETS = "tensorflow.python.data.ops.dataset_ops"
ITERATORS = "tensorflow.python.data.ops.iterator_ops"


class TfData(Framework):
    name = "tfdata"
    loader = "tf.data loader"
    modules = ("tensorflow",)
    hooks = "dltui.frameworks.tfdata.hooks:TfDataHooks"
    trial_hooks = "dltui.frameworks.tfdata.trial:TfDataTrialHooks"
    catching = "dltui.frameworks.tfdata.catching:TfDataCatching"
    # Keras's `get_next_as_optional` reads this field too, as does each call of a tf.function that takes the iterator.
    entered_at = f"{ITERATORS}:OwnedIterator._element_spec"
    iterated_at = (f"{DATASETS}:DatasetV2.__iter__",)
    waits_in = (f"{ITERATORS}:_next_internal", f"{ITERATORS}:get_next_as_optional")
    loads_in = ("tensorflow.python.ops.script_ops:__call__",)
    arguments: Mapping[str, str] = {
        "batch_size": "batch_size",
        "workers": "num_parallel_calls",
        "prefetch": "prefetch",
    }
    how_to_add_workers = (
        "Raise num_parallel_calls of its slowest map or interleave. Without one, a stage has one thread."
    )
    how_to_load_ahead = "Give its map `num_parallel_calls={n}`, and end the pipeline with .prefetch(tf.data.AUTOTUNE)."
