"""How each kind of Python callback is given more workers. `num_threads` does nothing for any of them."""

from __future__ import annotations

from typing import Any

from dltui.frameworks.dali.graph import FUNCTION, SOURCE, Callback

_SPAWN = ' If CUDA starts before the pipeline is built, add py_start_method="spawn".'
_BY_SAMPLE = (
    "an external_source whose function takes a SampleInfo and returns one sample. "
    "Give that batch=False and parallel=True, and the pipeline py_num_workers={n}." + _SPAWN
)
_IN_PARALLEL = "Give external_source `parallel=True`, and the pipeline `py_num_workers={n}`."
_BATCHES_IN_PARALLEL = (
    "Give external_source `parallel=True, prefetch_queue_depth={n}`, and the pipeline `py_num_workers={n}`. "
    "Its function must then return a list of samples."
)
IN_PROCESSES = f"{_IN_PARALLEL} Workers can share only a function that takes a SampleInfo and returns one sample."


def limits_of(callback: Callback, pipeline: Any) -> dict[str, int]:
    """The arguments to raise, if that is enough."""
    if not (callback.is_parallel and callback.is_indexed):
        return {}
    if callback.gives_batches:  # Each worker loads a whole batch.
        depth = callback.caller.prefetch_queue_depth
        return {"py_num_workers": pipeline.py_num_workers, "external_source's prefetch_queue_depth": depth}
    if pipeline.py_num_workers >= pipeline.max_batch_size:
        return {}
    return {"py_num_workers": pipeline.py_num_workers}


def advice_for(callback: Callback) -> str:
    """For a callback that has no limit to raise."""
    if callback.operator == FUNCTION:
        return f"python_function runs on one thread. Use DALI's own operators, or move its work into {_BY_SAMPLE}"
    if callback.operator != SOURCE:
        return f"iter_setup runs in the training's thread. Move its work into {_BY_SAMPLE}"
    if not callback.is_indexed:
        return f"Workers cannot share this source. Make it {_BY_SAMPLE}"
    if callback.is_parallel:
        return "Each sample of a batch has a worker already, so raising py_num_workers will not help. Make it cheaper."
    return (_BATCHES_IN_PARALLEL if callback.gives_batches else _IN_PARALLEL) + _SPAWN
