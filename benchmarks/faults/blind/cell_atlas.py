"""The workers turn each sparse batch of gene counts into a dense matrix, so some 60 MB, nearly all zeros, are written
and passed to the main process at every step.

Cure: pass the batch on sparse, and leave making it dense to the GPU's step.
Report: cellarium-ai/cellarium-ml 387 (and scverse/scvi-tools 2152).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch.utils.data import BatchSampler, DataLoader, Dataset, RandomSampler

STEP_SECONDS = 0.03
CELLS = 40_960
GENES = 60_000
DETECTED = 200


def make_data(folder, rng):
    stride = GENES // DETECTED
    genes = rng.integers(0, stride, (CELLS, DETECTED), dtype=np.int32) + np.arange(0, GENES, stride, dtype=np.int32)
    counts = rng.integers(1, 20, genes.size, dtype=np.uint8)
    starts = np.arange(CELLS + 1, dtype=np.int32) * DETECTED
    matrix = sparse.csr_matrix((counts, genes.ravel(), starts), shape=(CELLS, GENES))
    sparse.save_npz(folder / "counts.npz", matrix, compressed=False)


class Cells(Dataset):
    def __init__(self, folder, cured):
        self.counts = sparse.load_npz(folder / "counts.npz")
        self.cured = cured

    def __len__(self):
        return CELLS

    def __getitem__(self, cells):
        rows = self.counts[cells].astype(np.float32)
        if self.cured:
            return np.array(cells), rows.indptr, rows.indices, rows.data
        return np.array(cells), rows.toarray()  # at fault


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_SECONDS)
            samples += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_data(folder, np.random.default_rng(0))
        dataset = Cells(folder, args.cured)
        sampler = BatchSampler(RandomSampler(dataset), 256, drop_last=True)
        loader = DataLoader(dataset, batch_size=None, sampler=sampler, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
