"""Large batches of table rows are fetched one row at a time and then put together again.

Cure: give the dataset a __getitems__ that slices each array once per batch.
Report: sb-ai-lab/LightAutoML 175.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.025
ROWS = 400_000


def make_data(root):
    rng = np.random.default_rng(0)
    np.savez(
        root / "loans.npz",
        numbers=rng.random((ROWS, 16), dtype=np.float32),
        codes=rng.integers(0, 40, (ROWS, 6)),
        label=rng.integers(0, 2, (ROWS, 1)),
        weight=np.ones((ROWS, 1), dtype=np.float32),
    )


class Loans(Dataset):
    def __init__(self, root):
        self.columns = dict(np.load(root / "loans.npz"))

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        return {name: values[index] for name, values in self.columns.items()}  # at fault


class LoanBook(Loans):
    def __getitems__(self, indices):
        rows = np.array(indices)
        return {name: torch.from_numpy(values.take(rows, axis=0)) for name, values in self.columns.items()}


def assemble(rows):
    if isinstance(rows, dict):
        return rows
    return {name: torch.stack([torch.as_tensor(row[name]) for row in rows]) for name in rows[0]}  # at fault


def make_loader(root, cured):
    torch.set_num_threads(1)
    return DataLoader(LoanBook(root) if cured else Loans(root), batch_size=4096, shuffle=True, collate_fn=assemble)


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch["label"])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return seen / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
