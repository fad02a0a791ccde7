"""How each kind of Python callback is given more workers. `num_threads` does nothing for any of them."""

from __future__ import annotations

from dltui.frameworks.dali.graph import FUNCTION, SOURCE, Callback

_WORKERS = 4
_POOL = f"the pipeline py_num_workers={_WORKERS}"
_SPAWN = ' If CUDA starts before the pipeline is built, add py_start_method="spawn".'
_BY_SAMPLE = (
    "an external_source whose function takes a SampleInfo and returns one sample. "
    f"Give that batch=False and parallel=True, and {_POOL}.{_SPAWN}"
)


def setting_for(callback: Callback) -> str:
    """The one argument that is enough, if there is one."""
    is_shared = callback.is_parallel and callback.is_indexed and not callback.gives_batches
    return "py_num_workers" if is_shared else ""


def advice_for(callback: Callback, py_num_workers: int) -> str:
    if setting_for(callback):
        return f"Raise py_num_workers from {py_num_workers}."
    if callback.operator == FUNCTION:
        return f"python_function runs on one thread. Use DALI's own operators, or move its work into {_BY_SAMPLE}"
    if callback.operator != SOURCE:
        return f"iter_setup runs in the training's thread. Move its work into {_BY_SAMPLE}"
    if not callback.is_indexed:
        return f"Workers cannot share this source. Make it {_BY_SAMPLE}"
    if callback.is_parallel:
        return "Raise both py_num_workers and external_source's own prefetch_queue_depth, as each worker loads a batch."
    if callback.gives_batches:
        return (
            f"Give external_source parallel=True and prefetch_queue_depth={_WORKERS}, and {_POOL}. "
            f"Its function must then return a list of samples.{_SPAWN}"
        )
    return f"Give external_source parallel=True, and {_POOL}.{_SPAWN}"
