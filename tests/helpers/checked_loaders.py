"""Checking a DataLoader in this process, as `dltui check` would in a command."""

import json
import random
import signal
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import DataLoader, Dataset

from dltui.frameworks.torch.held.catching import TorchCatching
from dltui.frameworks.torch.spec import TORCH_MODULE, Torch
from dltui.probe.safety.patching import Patches
from dltui.report.checking import document_of
from dltui.trial.checking import limits, pace
from dltui.trial.checking.examiner import examine
from dltui.trial.held.holding import Holding


class Examined(BaseException):
    pass


class Checker:
    """It stands in for the catcher of a held command."""

    is_looking = examines = True

    def __init__(self, rank, world_size):
        self.rank, self.world_size = rank, world_size

    def offer(self, catching, loader):
        self.is_looking = False
        self.held = catching.held(loader, catching.name_of(loader))
        holding = Holding(self.held, lambda: catching.others(loader), self.rank, self.world_size)
        self.result = json.loads(json.dumps(examine(holding, {})))
        raise Examined

    def note_reading(self, catching, loader, iterator):
        pass

    def note_end(self):
        pass


def _stop_the_clocks(patches):
    """Counts then end each loop, however slow the machine is."""
    for module in (limits, pace):
        patches.set(module, "time", SimpleNamespace(monotonic=lambda: 1.0))
    patches.set(limits, "signal", SimpleNamespace(**{**vars(signal), "setitimer": lambda *_: (0.0, 0.0)}))


def _examined(script, rank, world_size, is_timed):
    torch.manual_seed(rank)
    random.seed(rank)
    checker, patches = Checker(rank, world_size), Patches()
    TorchCatching(Torch(), checker).install(TORCH_MODULE, patches)
    patches.set(torch, "manual_seed", torch.default_generator.manual_seed)  # For CUDA it formats pytest's deep stack.
    if not is_timed:
        _stop_the_clocks(patches)
    try:
        with pytest.raises(Examined):
            script(*[rank][: script.__code__.co_argcount])
    finally:
        patches.undo()
    return checker


def check(script, world_size=1, is_timed=False):
    """`script` makes its loaders and iterates one. It is given its rank, if it takes an argument."""
    ranks = [_examined(script, rank, world_size, is_timed) for rank in range(world_size)]
    first = ranks[0].held
    document = document_of({each.rank: each.result for each in ranks}, world_size, first.name, first.made_at)
    assert not any("raised" in reason for reason in document["not_checked"].values()), document["not_checked"]
    return document


def train(loader):
    for _ in range(2):
        for _batch in loader:
            pytest.fail("the loop has had a batch")


class Made(Dataset):
    def __init__(self, make, size=64):
        self.make, self.size = make, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


def check_dataset(dataset, is_timed=False, **options):
    options = {"batch_size": 8, "shuffle": "sampler" not in options, **options}
    return check(lambda: train(DataLoader(dataset, **options)), is_timed=is_timed)


def found(document):
    return [(each["severity"], each["kind"]) for each in document["problems"]]


def text_of_line(problem):
    with open(problem["path"]) as file:
        return file.readlines()[problem["line"] - 1].strip()
