"""Training in the test's own process, bare or with the real probe and changes at chosen steps."""

import gc
import random
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from support import until

from dltui.frameworks.torch.live.change import Request
from dltui.frameworks.torch.spec import Torch
from dltui.probe.job.job_probe import JobProbe
from dltui.probe.safety.installing import LibraryHooks
from dltui.protocol.promises import MEANINGS


@contextmanager
def probing():
    """Its engine never answers, and `sent` has what it would have been sent."""
    probe = JobProbe("unused")
    probe.sent, probe.dataloaders = [], probe.hooks_of(Torch()).dataloaders
    probe.registry.connection.send = lambda record, *_: probe.sent.append(record)
    hooks = LibraryHooks([Torch()], lambda: probe)
    try:
        yield probe
    finally:
        hooks.remove()
        probe.registry.connection.close()
        probe.registry.forget()
        gc.enable()


def ask(probe, loader, allowed=tuple(MEANINGS), **settings):
    probe.dataloaders._watching(loader).change.request(Request(settings, list(allowed), 1))


def await_copies(probe):
    """So the step at which a change begins does not depend on the machine's speed."""
    for watched in probe.registry.loaders:
        if (attempt := watched.change._examiner.attempt) and not attempt.is_observing:
            until(lambda: attempt._outcome)


def plain(value):
    if isinstance(value, (torch.Tensor, np.ndarray)):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, (list, tuple)) else value


@dataclass
class Run:
    epochs: list = field(default_factory=list)
    draws: list = field(default_factory=list)
    """The training step's own random numbers."""
    sent: list = field(default_factory=list)
    loader: object = None

    @property
    def batches(self):
        return [batch for epoch in self.epochs for batch in epoch]

    @property
    def answers(self):
        return [each for each in self.sent if each["type"] == "answer"]

    @property
    def outcomes(self):
        return [each["promise"] or each["when"] for each in self.answers]

    @property
    def workers(self):
        return [each["knobs"]["workers"] for each in self.sent if each["type"] == "loader"]


def train(make, changes=None, epochs=2, step=lambda loader, epoch, number: None, anew=False):
    """`changes` has the settings to ask for after some steps. An epoch is left once `step` returns true."""
    if changes is None:
        return _train(make, None, {}, epochs, step, anew)
    with probing() as probe:
        run = _train(make, probe, changes, epochs, step, anew)
        run.sent = probe.sent
        return run


def _train(make, probe, changes, epochs, step, anew):
    torch.manual_seed(1), random.seed(2), np.random.seed(3)
    run = Run()
    for epoch in range(epochs):
        run.loader = make() if anew or run.loader is None else run.loader
        run.epochs.append([])
        for number, batch in enumerate(run.loader):
            run.epochs[-1].append(plain(batch))
            run.draws.append((torch.rand(()).item(), np.random.rand()))
            if wanted := changes.get(len(run.draws)):
                ask(probe, run.loader, **wanted)
            if probe:
                await_copies(probe)
            if step(run.loader, epoch, number):
                break
    return run
