"""The training loop lists the atom pairs of every batch again, though a molecule's pairs never change.

Cure: list each molecule's pairs once in the dataset and pass them along with the batch.
Report: choderalab/modelforge 146.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.04
MOLECULES = 8192


def make_data(root):
    rng = np.random.default_rng(0)
    np.savez(
        root / "conformers.npz",
        sizes=rng.integers(12, 28, MOLECULES),
        positions=rng.random((MOLECULES, 28, 3), dtype=np.float32),
    )


def connect(owners):
    atoms = torch.arange(len(owners))
    left, right = atoms.repeat_interleave(len(atoms)), atoms.repeat(len(atoms))  # at fault
    keep = (owners[left] == owners[right]) & (left != right)  # at fault
    return torch.stack([left[keep], right[keep]])  # at fault


class Conformers(Dataset):
    def __init__(self, root, cured):
        stored = np.load(root / "conformers.npz")
        self.sizes, self.positions = stored["sizes"], stored["positions"]
        self.pairs = {size: connect(torch.zeros(size)).numpy() for size in set(self.sizes)} if cured else {}

    def __len__(self):
        return MOLECULES

    def __getitem__(self, index):
        size = self.sizes[index]
        return self.positions[index, :size], self.pairs.get(size)


def assemble(molecules):
    positions, pairs = zip(*molecules, strict=False)
    sizes = [len(atoms) for atoms in positions]
    batch = {"positions": np.concatenate(positions), "owners": np.repeat(np.arange(len(sizes)), sizes)}
    if pairs[0] is not None:
        batch["pairs"] = np.hstack([own + first for own, first in zip(pairs, np.cumsum([0, *sizes]), strict=False)])
    return {name: torch.from_numpy(values) for name, values in batch.items()}


def make_loader(root, cured):
    torch.set_num_threads(1)
    return DataLoader(
        Conformers(root, cured),
        batch_size=96,
        shuffle=True,
        drop_last=True,
        collate_fn=assemble,
        num_workers=2,
        persistent_workers=True,
    )


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            if "pairs" not in batch:
                batch["pairs"] = connect(batch["owners"])  # at fault
            time.sleep(STEP_S)
            seen += loader.batch_size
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
