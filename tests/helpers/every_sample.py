"""Takes batches from each cause's sample, and from its cure. Each runs in a fork, so that torch is imported once."""

import gc
import itertools
import json
import multiprocessing
import re
import runpy
import sys

import torch

from dltui.analysis.findings.causes import all_causes
from dltui.datasets.video.spdl_support import import_spdl_pipeline
from dltui.sources.samples import locate_sample

BATCHES = 2


def cure_of(loader):
    """The argument that its docstring gives as the cure, unless that is a setting of the DataLoader."""
    found = re.search(r"Cure: (\w+)=(\w+)", loader.__doc__ or "")
    if found and found[1] not in ("persistent", "prefetch"):
        return {found[1]: json.loads(found[2])}
    return {}


def take_batches(made):
    if hasattr(made, "auto_stop"):
        with made.auto_stop():
            return list(itertools.islice(made, BATCHES))
    return list(itertools.islice(made, BATCHES))


def run(cause):
    torch.set_num_threads(1)
    loader = runpy.run_path(locate_sample(cause).removesuffix(":loader"))["loader"]
    assert len(take_batches(loader())) == BATCHES
    if cure := cure_of(loader):
        assert len(take_batches(loader(**cure))) == BATCHES


if __name__ == "__main__":
    import_spdl_pipeline()
    multiprocessing.set_start_method("fork")
    gc.freeze()  # A collection in a fork would otherwise copy all of torch's objects.
    statuses = {}
    for cause in all_causes():
        process = multiprocessing.Process(target=run, args=[cause.name], name=cause.name)
        process.start()
        process.join()
        statuses[cause.name] = process.exitcode
    json.dump(statuses, sys.stdout)
