"""Which changes of a dataset count as edits."""

import argparse
import functools
import gc
import multiprocessing
import sys
import weakref

import numpy as np
import pytest
import torch

from dltui.frameworks.torch.job.edit_lines import line_that_edits
from dltui.frameworks.torch.timing.outline import outline_of

SCALE = 1
size = 0


class Resize:
    def __init__(self, size):
        self.size = size

    def __call__(self, value):
        return value * self.size


class Rows:
    flips = True

    def __init__(self):
        self.steps = [Resize(8)]
        self.options = {"crop": 3, "rate": 0.1}
        self.arguments = argparse.Namespace(noise=0, best=0)
        self.labels = np.zeros(100)
        self.order = list(range(1000))
        self.shared, self.epoch = torch.zeros(1).share_memory_(), multiprocessing.Value("i", 0)
        self.view = self.shared.numpy()
        self.model = torch.nn.BatchNorm1d(2)
        self.length = self.visits = 5

    def __len__(self):
        return self.length

    def set_noise(self, noise):
        self.arguments.noise = noise

    def __getitem__(self, index):
        held = self.labels, self.order, self.shared, self.view, self.epoch.value, self.model.num_features, self.flips
        return self.steps[0](index), self.options["crop"], self.arguments.noise, SCALE, held, getattr(self, "late", 0)


def padded(samples, width):
    return samples, width


@pytest.mark.parametrize(
    ("edit", "names"),
    [
        ("rows.steps[0].size = 9", ["dataset.steps[0].size"]),
        ("rows.steps.append(Resize(1))", ["dataset.steps"]),
        ("rows.options['crop'] = 4", ["dataset.options['crop']"]),
        ("rows.set_noise(1)", ["dataset.arguments.noise"]),
        ("rows.labels[7] = 1", ["dataset.labels"]),
        ("rows.order.reverse()", ["dataset.order"]),
        ("rows.flips = False", ["dataset.flips"]),
        ("rows.late = 1", ["dataset.late"]),
        ("monkeypatch.setitem(globals(), 'SCALE', 2)", ["SCALE"]),
        ("collate.keywords['width'] = 2", ["collate_fn.keywords[0]"]),
        ("rows.steps = [Resize(8)]; rows.labels = np.zeros(100)", []),
        ("rows.options['rate'] = rows.arguments.best = rows.visits = rows.length = 2", []),
        ("rows.shared += 1; rows.epoch.value = 1", []),
        ("monkeypatch.setitem(globals(), 'size', 2)", []),
        ("rows.model(torch.rand(4, 2)); rows.model.weight.data += 1", []),
    ],
)
def test_only_what_the_loading_reads_and_workers_would_miss_is_an_edit(edit, names, monkeypatch):
    rows, collate = Rows(), functools.partial(padded, width=1)
    before = outline_of(rows, collate)
    exec(edit, globals(), {"rows": rows, "collate": collate, "monkeypatch": monkeypatch})
    assert outline_of(rows, collate).changes_since(before) == names


def test_an_outline_holds_nothing_and_runs_none_of_the_jobs_code():
    class Touchy:
        def __getattribute__(self, name):
            raise AssertionError(name)

        def __getitem__(self, index):
            return self.inner

    dataset = Touchy()
    dataset.inner = inner = Touchy()
    references = weakref.ref(dataset), weakref.ref(inner)
    gc.disable()
    try:
        outline = outline_of(dataset, None)
        del dataset, inner
        assert "dataset.inner" in outline.marks and all(each() is None for each in references)
    finally:
        gc.enable()


@pytest.mark.skipif(torch.__version__ < "2.3", reason="its storages do not tell whose memory they hold")
def test_an_outline_knows_when_it_has_only_sampled():
    assert outline_of(torch.utils.data.TensorDataset(torch.zeros(10)), torch.utils.data.default_collate).is_whole
    assert not outline_of(torch.utils.data.TensorDataset(torch.zeros(1 << 20)), None).is_whole


def test_the_line_of_an_edit_is_named_only_if_no_other_could_be():
    rows, first = Rows(), sys._getframe().f_lineno
    rows.flips = False
    rows.set_noise(1)
    rows.visits = 1
    rows.visits = 2
    lines = [line_that_edits(f"dataset.{name}", None) for name in ("flips", "arguments.noise", "visits")]
    assert [line and line.number - first for line in lines] == [1, 2, None]


def test_an_outline_reads_only_so_much():
    assert not outline_of([np.zeros(1 << 17)] * 64, None).is_whole
    assert not outline_of([bytes(2 << 20)], None).is_whole


def test_a_storage_of_an_old_torch_is_not_read(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "untyped_storage", lambda _: argparse.Namespace(data_ptr=int, is_shared=bool))
    assert not outline_of([torch.zeros(3)], None).is_whole
