"""`python other_torch.py NAME...` trains, bare and watched, on a torch whose loaders use another word for NAME.

For each name it prints a line of JSON. Without names, it takes every private one that the probe mentions.
"""

import gc
import json
import os
import re
import sys
import traceback
import warnings
from pathlib import Path

import torch
from changing import ask, await_copies

import dltui
from dltui.frameworks.torch.spec import Torch
from dltui.probe.job.job_probe import JobProbe
from dltui.probe.safety.installing import LibraryHooks

PARTS = ("._utils.fetch", "._utils.worker", "._utils.pin_memory", ".dataloader", "")
MODULES = [sys.modules[f"torch.utils.data{part}"] for part in PARTS]
SOURCES = [Path(module.__file__).read_text() for module in MODULES]


def private_names():
    folders = [Path(dltui.__file__).with_name(name) for name in ("probe", "frameworks")]
    probe = "".join(file.read_text() for folder in folders for file in folder.rglob("*.py"))
    defined = re.findall(r"(?:self\.|def |class )(_[A-Za-z]\w*)", "".join(SOURCES))
    return sorted(set(defined) & set(re.findall(r"\w+", probe)))


def rename(name):
    for module, source in zip(MODULES, SOURCES, strict=True):
        vars(module).pop(name, None)
        exec(compile(re.sub(rf"\b{name}\b", f"{name}_2", source), module.__file__, "exec"), vars(module))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(7))


def train(start_watching):
    """The hooks go in while one loader is under way. Another is changed twice."""
    torch.manual_seed(0)
    make, rows = torch.utils.data.DataLoader, range(48)
    early = iter(make(rows, 4, True, num_workers=1))
    batches = [next(early)]
    after_step = start_watching()
    batches += [*early, *make(rows, 4, True), *make(Stream(), 2)]
    loader = make(rows, 2, True, num_workers=1, persistent_workers=True, generator=torch.Generator().manual_seed(1))
    for wanted in ({"workers": 2}, {"prefetch": 3}):
        for step, batch in enumerate(loader):
            batches.append(batch)
            after_step(loader, wanted if step == 2 else None)
    return [each.tolist() for each in batches], torch.rand(()).item()


def compare():
    probe, sent = JobProbe("unused"), []
    probe.registry.connection.send = lambda record, *_: sent.append(record)
    probe.dataloaders = probe.hooks_of(Torch()).dataloaders
    probe.registry.joins_late = True

    def after_step(loader, wanted):
        if wanted and probe.dataloaders._watching(loader):
            ask(probe, loader, **wanted)
        await_copies(probe)

    def start_watching():
        LibraryHooks([Torch()], lambda: probe)
        return after_step

    is_same = train(lambda: lambda *_: None) == train(start_watching)
    probe.registry.connection.flush()
    told = [text for each in sent if (text := each.get("text") or each.get("reason"))]
    return {"is_same": is_same, "is_changed": probe.dataloaders.has_changed_any, "told": told}


def main(*names):
    warnings.simplefilter("ignore")
    torch.multiprocessing.set_start_method("fork")
    gc.freeze()  # Each fork would otherwise search all of torch's objects.
    for name in names or private_names():
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        try:
            rename(name)
            result = compare()
        except Exception:
            result = {"error": traceback.format_exc()}
        print(json.dumps({"name": name, **result}), flush=True)
        for worker in torch.multiprocessing.active_children():
            worker.terminate()
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
