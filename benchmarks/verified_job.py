"""Runs a script with a small change planted in its batches, or prints checksums of its first batches.

    python verified_job.py last_bit|second_batch|checksums SCRIPT [ARGUMENT...]

It shares no code with dltui, so that it can judge `dltui verify`.
"""

import json
import os
import random
import runpy
import subprocess
import sys
import zlib
from collections.abc import Mapping

import numpy as np
import torch
from torch.utils.data import DataLoader, dataloader

CHECKED_BATCHES = 6


def leaves(batch):
    if hasattr(batch, "to_dict"):
        batch = batch.to_dict()
    if isinstance(batch, Mapping):
        batch = [batch[key] for key in sorted(batch, key=str)]
    if isinstance(batch, (list, tuple)):
        return [leaf for part in batch for leaf in leaves(part)]
    return [batch]


def as_array(leaf):
    if torch.is_tensor(leaf):
        return (leaf.coalesce().values() if leaf.is_sparse else leaf).detach().numpy()
    return leaf if isinstance(leaf, np.ndarray) else None


def flip_a_last_bit(batch):
    arrays = [array for array in map(as_array, leaves(batch)) if array is not None and array.size and array.ndim]
    if not arrays:
        sys.exit("this batch has no array to plant a change in")
    bits = arrays[0].view(f"u{arrays[0].itemsize}")
    bits[(-1,) * bits.ndim] ^= 1


def plant(is_wanted):
    original = dataloader._BaseDataLoaderIter.__next__

    def changed(self):
        batch = original(self)
        if is_wanted(self._num_yielded):
            flip_a_last_bit(batch)
        return batch

    dataloader._BaseDataLoaderIter.__next__ = changed


def include_ranks(mode):
    """A script may start its ranks by running itself again."""
    start = subprocess.Popen.__init__

    def started(self, words, *more, **options):
        if list(words[:2]) == [sys.executable, sys.argv[0]]:
            words = [sys.executable, __file__, mode, *words[1:]]
        start(self, words, *more, **options)

    subprocess.Popen.__init__ = started


def seed_all():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def print_checksums():
    original = DataLoader.__iter__

    def read(self):
        DataLoader.__iter__ = original
        seed_all()
        sums = []
        for _, batch in zip(range(CHECKED_BATCHES), self, strict=False):
            arrays = [array for array in map(as_array, leaves(batch)) if array is not None]
            sums.append([[str(each.dtype), each.shape, zlib.crc32(each.tobytes())] for each in arrays])
        print(f"\nchecksums {json.dumps(sums)}", flush=True)
        sys.exit()

    seed_all()
    DataLoader.__iter__ = read


if __name__ == "__main__":
    mode, *sys.argv = sys.argv[1:]
    if mode == "checksums":
        print_checksums()
    elif mode == "last_bit":
        plant(lambda count: True)
    else:
        plant(lambda count: count == 2)
    include_ranks(mode)
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")
