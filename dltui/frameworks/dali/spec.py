"""How DALI's pipelines and iterators are recognised."""

from __future__ import annotations

from dltui.frameworks.contract import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

PACKAGE = "nvidia.dali"
PIPELINE_MODULE = f"{PACKAGE}.pipeline"
SOURCE_MODULE = f"{PACKAGE}.external_source"
FUNCTION_MODULE = f"{PACKAGE}.ops._operators.python_function"
WORKER_MODULE = f"{PACKAGE}._multiproc.worker"
BASE_ITERATOR_MODULE = f"{PACKAGE}.plugin.base_iterator"
TORCH_MODULE = f"{PACKAGE}.plugin.pytorch"
ITERATORS = {
    TORCH_MODULE: ("DALIGenericIterator", "DALIRaggedIterator"),
    f"{PACKAGE}.plugin.jax.iterator": ("DALIGenericIterator",),
    f"{PACKAGE}.plugin.jax.clu": ("DALIGenericPeekableIterator",),
}
"""The classes that define `__next__`, by their module."""
OUTPUT_METHODS = ("run", "outputs", "share_outputs")
"""Each gives one batch of a pipeline."""


class Dali(Framework):
    name = "dali"
    loader = "DALI pipeline"
    modules = (PACKAGE, BASE_ITERATOR_MODULE, *ITERATORS)
    hooks = "dltui.frameworks.dali.hooks:DaliHooks"
    # `schedule_run` reads it for each batch, however the job takes them.
    entered_at = f"{PIPELINE_MODULE}:Pipeline._first_iter"
    iterated_at = tuple(f"{PIPELINE_MODULE}:Pipeline.{method}" for method in OUTPUT_METHODS)
    trial_hooks = "dltui.frameworks.dali.trial:DaliTrialHooks"
    catching = "dltui.frameworks.dali.catching:DaliCatching"
    mapped_files = ("/libdali.so",)
    helper_threads = ("[DALI]", "PrefetchWorker")
    waits_in = (
        *(f"{PIPELINE_MODULE}:{method}" for method in (*OUTPUT_METHODS, "schedule_run")),
        *(f"{module}:__next__" for module in ITERATORS),
    )
    loads_in = (f"{SOURCE_MODULE}:get_batch", FUNCTION_MODULE, f"{WORKER_MODULE}:__call__")
    worker_starts_in = (f"{WORKER_MODULE}:worker",)
    arguments: Mapping[str, str] = {
        "batch_size": "batch_size",
        "workers": "num_threads",
        "prefetch": "prefetch_queue_depth",
    }
    how_to_add_workers = (
        "Raise py_num_workers if an external_source with parallel=True does the work, or num_threads if DALI's "
        "operators do. A python_function gains from neither, so move its work into such a source."
    )
    how_to_load_ahead = (
        "Give external_source `parallel=True`, and the pipeline `py_num_workers={n}`. "
        "Workers can share only a function that takes a SampleInfo and returns one sample, with batch=False."
    )
