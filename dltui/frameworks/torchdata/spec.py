"""How torchdata.nodes is recognised, and how its user spells its settings."""

from __future__ import annotations

from dltui.frameworks.contract import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

NODES = "torchdata.nodes"
BASE_MODULE = f"{NODES}.base_node"
LOADER_MODULE = f"{NODES}.loader"
MAP_MODULE = f"{NODES}.map"
PIN_MODULE = f"{NODES}.pin_memory"
MAPPING_LOOP = f"{NODES}._apply_udf:_apply_udf"
THREAD_LOOPS = (MAPPING_LOOP, f"{NODES}._populate_queue:_populate_queue", f"{PIN_MODULE}:_pin_memory_loop")


class Nodes(Framework):
    name = "torchdata"
    loader = "torchdata.nodes loader"
    modules = (NODES,)
    hooks = "dltui.frameworks.torchdata.hooks:NodesHooks"
    trial_hooks = "dltui.frameworks.torchdata.trial:NodesTrialHooks"
    catching = "dltui.frameworks.torchdata.catching:NodesCatching"
    # A field of BaseNode would let dltui into bare nodes too, but would slow every node's every sample, watched or not.
    entered_at = f"{LOADER_MODULE}:LoaderIterator._cached_item"
    iterated_at = (f"{LOADER_MODULE}:Loader.__iter__", f"{BASE_MODULE}:BaseNode.__next__")
    waits_in = (f"{BASE_MODULE}:__next__",)
    loads_in = THREAD_LOOPS
    worker_starts_in = (MAPPING_LOOP,)
    arguments: Mapping[str, str] = {
        "batch_size": "batch_size",
        "workers": "num_workers",
        "prefetch": "prefetch_factor",
    }
    how_to_add_workers = (
        "Run the slow function in a ParallelMapper, and raise its num_workers. "
        'If the work holds the GIL, also give it method="process".'
    )
    without_threads = "Give the ParallelMapper `num_workers=0`, and put any Prefetcher after the Batcher."
    in_larger_pieces = "Give the ParallelMapper `prebatch=64`, or put it after the Batcher and map whole batches."
