"""How Grain is recognised, and how its user spells its settings."""

from __future__ import annotations

from dltui.frameworks.contract import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

INSIDES = "grain._src.python"
DATASETS = f"{INSIDES}.dataset.dataset"
DATA_LOADERS = f"{INSIDES}.data_loader"
TRANSFORMATIONS = f"{INSIDES}.dataset.transformations"
PREFETCH = f"{TRANSFORMATIONS}.prefetch"
PROCESS_PREFETCH = f"{TRANSFORMATIONS}.process_prefetch"
PACKAGE = "grain"
_IMPORTED_ON_USE = ("batch", "filter", "flatmap", "map", "mix", "random_map", "repeat", "shuffle")


class Grain(Framework):
    name = "grain"
    loader = "Grain loader"
    modules = (PACKAGE, *(f"{TRANSFORMATIONS}.{name}" for name in _IMPORTED_ON_USE))
    hooks = "dltui.frameworks.grain.hooks:GrainHooks"
    trial_hooks = "dltui.frameworks.grain.trial:GrainTrialHooks"
    catching = "dltui.frameworks.grain.catching:GrainCatching"
    # The outermost iterator may be of any class. Each one that prefetches reads this at every call.
    entered_at = f"{DATASETS}:DatasetIterator._closed"
    iterated_at = (f"{DATASETS}:MapDataset.__iter__", f"{DATA_LOADERS}:DataLoader.__iter__")
    mapped_files = ("/grain/_src/",)
    waits_in = (f"{INSIDES}:__next__",)
    loads_in = (f"{TRANSFORMATIONS}.map", f"{TRANSFORMATIONS}.random_map", f"{TRANSFORMATIONS}.source")
    arguments: Mapping[str, str] = {
        "batch_size": "batch_size",
        "workers": "num_threads",
        "prefetch": "prefetch_buffer_size",
    }
    how_to_add_workers = (
        "Raise num_threads in its grain.ReadOptions, and keep prefetch_buffer_size at least as large. "
        "If the work holds the GIL, raise the num_workers of mp_prefetch instead, or a grain.DataLoader's worker_count."
    )
    how_to_load_ahead = (
        "Move that work ahead of to_iter_dataset(), and give that grain.ReadOptions with `num_threads={n}`. "
        "A grain.DataLoader needs a worker_count instead."
    )
    without_threads = "Read with `grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)`."
    in_larger_pieces = (
        "Call batch() on the MapDataset, ahead of to_iter_dataset(), and lower prefetch_buffer_size, "
        "which then counts batches."
    )
