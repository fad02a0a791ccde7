"""Following batches to see whether they are thrown away, on a clock that only the test moves."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch

from dltui.probe.measure import discards
from dltui.probe.measure.discards import Discards

MS = 10**6


class Loader:
    """It is also the reporter. A call takes 5 ms, and a step 50 ms."""

    def __init__(self, monkeypatch, make):
        self.now, self.make, self.counts, self.sites = MS, make, Counter(), {}
        monkeypatch.setattr(discards, "perf_counter_ns", lambda: self.now)
        self.discards, self.left, self.last_end = Discards(self), 400, MS

    def add_count(self, name, amount):
        self.counts[name] += amount

    def tell_of(self, sites, traits):
        self.sites |= sites

    def step(self, batch):
        self.now += 50 * MS

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        start, batch = self.now + 1000, self.make(4)
        self.now = start + 5 * MS
        self.discards.note_call(start, self.now, batch, start - self.last_end)
        self.discards.tally([start], [self.now], self.last_end, 5 * MS)
        self.last_end = self.now
        return batch


@pytest.fixture(autouse=True)
def the_loader_is_the_probe(monkeypatch):
    monkeypatch.setattr("dltui.probe.measure.loop_code.PROBE_PACKAGES", ("dltui.", __name__))


def run(monkeypatch, make, source):
    loader = Loader(monkeypatch, make)
    scope = {"__name__": "train", "loader": loader, "step": loader.step, "islice": itertools.islice, "torch": torch}
    exec(compile(source, "train.py", "exec"), scope)
    return loader


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("for at, batch in enumerate(loader):\n if at < 200:\n  continue\n step(batch)", 2),
        ("for at, batch in enumerate(loader):\n if at % 2 == 0:\n  step(batch)", 2),
        ("for batch in islice(loader, 200, None):\n step(batch)", 1),
        ("def rest():\n for _ in range(200):\n  next(loader)\n yield from loader\nfor each in rest():\n step(each)", 3),
        ("size = len(list(islice(loader, 200)))\nfor batch in loader:\n step(batch)", 1),
    ],
)
def test_batches_that_are_thrown_away_are_counted_at_their_line(monkeypatch, make, source, line):
    loader = run(monkeypatch, make, source)
    assert loader.counts["discarded.batches"] == pytest.approx(200, abs=10)
    assert loader.sites["discards"].number == line


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
@pytest.mark.parametrize(
    "source",
    [
        "for _ in range(100):\n held = []\n held.extend(islice(loader, 4))\n step(held)",
        "xs = []\nfor x in loader:\n if x is None:\n  continue\n xs.append(x + 1)\n if len(xs) % 4 == 0:\n  step(0)",
        "total = 0\nfor batch in islice(loader, 200):\n total += batch.sum()\nfor batch in loader:\n step(batch)",
        "held = list(islice(loader, 200))\nfor batch in loader:\n step(batch)",
    ],
)
def test_batches_that_are_collected_or_added_up_are_not(monkeypatch, make, source):
    assert not run(monkeypatch, make, source).counts["discarded.batches"]


@pytest.mark.parametrize(
    ("make", "change"),
    [(np.zeros, "batch.resize(99, refcheck=False)"), (torch.zeros, "torch.utils.swap_tensors(batch, torch.ones(9))")],
)
def test_a_followed_batch_can_be_changed_in_place(monkeypatch, make, change):
    source = f"def change(batch):\n {change}\nfor batch in loader:\n change(batch)\n assert len(batch) > 4"
    assert run(monkeypatch, make, source).discards._has_looked
