"""A fast loader's calls are mostly only timed, and yet every call and sample is counted."""

import sys
from collections import UserDict

import numpy as np
import pytest
import torch
from jobs import watched
from support import write
from warm import warm_processes  # noqa: F401

from dltui.probe.measure.likeness import likeness_of

FAST = """
    import json, random, dltui, torch
    from torch.utils.data import DataLoader

    def ragged(count):
        chance = random.Random(0)
        full = {size: (torch.zeros(size, 2), torch.zeros(size)) for size in (3, 8)}
        return [full[3 if chance.random() < 0.01 else 8] for _ in range(count)]

    given, batches = {}, ragged(60_000)
    given["ragged"] = [len(labels) for _, labels in dltui.watch(iter(batches), "ragged")]
    ordered = DataLoader(range(40_003), 8)
    given["ordered"] = [len(batch) for epoch in range(2) for batch in ordered]
    shuffled = DataLoader(range(40_003), 8, shuffle=True)
    given["shuffled"] = [len(batch) for epoch in range(2) for batch in shuffled]
    print(json.dumps([[len(sizes) - 3, sum(sizes[3:])] for sizes in given.values()]))
"""


@pytest.mark.slow
def test_counts_are_exact_and_the_order_is_still_seen():
    done, trials = watched(sys.executable, write("fast.py", FAST))
    assert str([[trial["calls"], trial["samples"]] for trial in trials]) == done.stdout.strip()
    assert trials[0]["bytes_per_s"] == pytest.approx(12 * trials[0]["samples_per_s"])
    assert trials[1]["order_correlation"] > 0.99 and abs(trials[2]["order_correlation"]) < 0.2


@pytest.mark.parametrize(
    "make",
    [
        torch.zeros,
        np.zeros,
        lambda size: (torch.zeros(size, 2), torch.zeros(size)),
        lambda size: {"step": 1, "inputs": {"ids": np.zeros((size, 5))}},
        lambda size: UserDict(input_ids=torch.zeros(size, 5)),
        lambda size: ["text"] * size,
    ],
)
def test_a_batch_is_alike_only_with_as_many_samples(make):
    is_alike = likeness_of(make(8), 8)
    assert is_alike(make(8))
    assert not any(map(is_alike, [make(7), None, (), {}, [None, None], np.float32(1), np.zeros(())]))


def test_likeness_runs_none_of_a_batchs_code():
    class Touchy(list):
        def __len__(self):
            raise AssertionError

    assert likeness_of(Touchy(), 8) is None and not likeness_of([0] * 8, 8)(Touchy())
