"""The count matrix is stored by column (CSC), so picking a batch of rows walks every entry of the matrix.

Cure: convert the matrix to CSR once, before training.
Report: cellgeni/sceasy 69.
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

CELLS = 100_000
GENES = 2000
CELLS_PER_GENE = 8000
BATCH_SIZE = 128
STEP_S = 0.02


def export_counts(folder):
    rng = np.random.default_rng(0)
    widest_gap = 2 * CELLS // CELLS_PER_GENE - 2
    gaps = rng.integers(1, widest_gap + 1, (GENES, CELLS_PER_GENE), dtype=np.int32)
    cells = (gaps.cumsum(axis=1, dtype=np.int32) % CELLS).ravel()
    counts = rng.integers(1, 20, len(cells), dtype=np.uint8)
    starts = np.arange(GENES + 1, dtype=np.int32) * CELLS_PER_GENE
    matrix = sparse.csc_matrix((counts, cells, starts), shape=(CELLS, GENES))
    sparse.save_npz(Path(folder) / "counts.npz", matrix, compressed=False)


class Cells(Dataset):
    def __init__(self, folder, cured):
        self.counts = sparse.load_npz(Path(folder) / "counts.npz")  # at fault
        if cured:
            self.counts = self.counts.tocsr()

    def __len__(self):
        return self.counts.shape[0]

    def __getitem__(self, indices):
        counts = self.counts[indices].toarray().astype(np.float32)  # at fault
        return {"counts": torch.from_numpy(counts), "library_size": torch.from_numpy(counts.sum(axis=1))}


def make_loader(folder, cured):
    dataset = Cells(folder, cured)
    return DataLoader(dataset, sampler=BatchSampler(RandomSampler(dataset), BATCH_SIZE, True), batch_size=None)


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            samples += len(batch["counts"])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export_counts(folder)
        rate = train(make_loader(folder, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
