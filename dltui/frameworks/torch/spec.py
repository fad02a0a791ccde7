"""How torch's DataLoader is recognised, and how its user spells its settings."""

from __future__ import annotations

from dltui.frameworks.contract import Framework

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from dltui.frameworks.contract import Process

TORCH_MODULE = "torch.utils.data.dataloader"
STATEFUL_MODULE = "torchdata.stateful_dataloader.stateful_dataloader"
ACCELERATE_MODULE = "accelerate.data_loader"
FETCHERS = "torch.utils.data._utils.fetch"

_WORKER_NAME = "pt_data_worker"
_SIGILL, _SIGBUS, _SIGFPE, _SIGSEGV, _SIGTERM = (1 << (number - 1) for number in (4, 7, 8, 11, 15))
_WORKERS_SIGNALS = _SIGBUS | _SIGFPE | _SIGSEGV | _SIGTERM


class Torch(Framework):
    name = "torch"
    loader = "DataLoader"
    modules = (TORCH_MODULE, STATEFUL_MODULE, ACCELERATE_MODULE)
    hooks = "dltui.frameworks.torch.job.hooks:TorchHooks"
    trial_hooks = "dltui.frameworks.torch.trial:TorchTrialHooks"
    catching = "dltui.frameworks.torch.held.catching:TorchCatching"
    mapped_files = ("/libtorch",)
    process_names = ("pt_",)
    rank_threads = ("pt_gloo", "pt_nccl", "gloo_tcp")
    helper_threads = ("pt_data_pin", "pt_gloo", "pt_nccl", "pt_tcpstore", "pt_autograd")
    pin_thread = "pt_data_pin"
    stop_message_bytes = 8
    resume_message_bytes = 85
    trains_in = ("torch.nn", "torch.autograd.graph", "torch.optim")
    waits_in = (TORCH_MODULE, STATEFUL_MODULE)
    counts_batches_in = "_num_yielded"
    loads_in = (FETCHERS,)
    samples_in = (":_next_index",)
    worker_starts_in = (":_worker_loop",)
    collates_with = "collate_fn"
    arguments: Mapping[str, str] = {
        "batch_size": "batch_size",
        "workers": "num_workers",
        "prefetch": "prefetch_factor",
        "persistent": "persistent_workers",
        "pin_memory": "pin_memory",
    }

    def is_worker(self, process: Process) -> bool:
        """Older releases of torch do not name their workers, but all have them catch the same four signals.

        A crash reporter, such as faulthandler, catches three of those in any process. It catches SIGILL too.
        """
        return process.name == _WORKER_NAME or process.caught & (_WORKERS_SIGNALS | _SIGILL) == _WORKERS_SIGNALS
