"""How SPDL's pipelines are recognised."""

from dltui.frameworks.contract import Framework

SPDL_MODULE = "spdl.pipeline"


class Spdl(Framework):
    name = "spdl"
    loader = "SPDL pipeline"
    modules = (SPDL_MODULE,)
    hooks = "dltui.frameworks.spdl.hooks:SpdlHooks"
    trial_hooks = "dltui.frameworks.spdl.trial:SpdlTrialHooks"
    iterated_at = (f"{SPDL_MODULE}._pipeline:PipelineIterator.__next__",)
    entered_at = f"{SPDL_MODULE}._pipeline:PipelineIterator._epoch_ended"
    mapped_files = ("/spdl/io/",)
    waits_in = (f"{SPDL_MODULE}:get_item",)
    how_to_add_workers = "Raise the concurrency of its slowest stage, and num_threads with it."
    in_larger_pieces = "Call aggregate() ahead of pipe(), and give pipe() a function that loads the whole list."
