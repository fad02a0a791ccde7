"""Every sample is fetched as one row of a Hugging Face CSV dataset with 200 columns, and pays for each column.

Cure: load the same file as a text dataset, and split each line into its numbers.
Report: seyonechithrananda/bert-loves-chemistry 31.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"

import datasets
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 128
STEP_SECONDS = 0.04
ALPHABET = "CNOSFcno()=#123"
MAX_LENGTH = 64
DESCRIPTORS = [f"descriptor_{number}" for number in range(200)]


def write_table(path):
    rng = np.random.default_rng(0)
    symbols = np.array(list(ALPHABET))
    numbers = np.array([f"{value:.3f}" for value in rng.normal(size=5000)], dtype=object)
    with path.open("w") as file:
        for _ in range(12800):
            smiles = "".join(rng.choice(symbols, rng.integers(20, MAX_LENGTH)).tolist())
            print(",".join([smiles, *rng.choice(numbers, len(DESCRIPTORS))]), file=file)


def encode(smiles):
    tokens = np.zeros(MAX_LENGTH, dtype=np.int64)
    tokens[: len(smiles)] = [ALPHABET.index(symbol) + 1 for symbol in smiles]
    return torch.from_numpy(tokens)


class MoleculeTable(Dataset):
    def __init__(self, path, cache):
        self.rows = datasets.Dataset.from_csv(path, cache_dir=cache, names=["smiles", *DESCRIPTORS])  # at fault

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]  # at fault
        return encode(row["smiles"]), torch.tensor([row[name] for name in DESCRIPTORS])


class MoleculeLines(Dataset):
    def __init__(self, path, cache):
        self.lines = datasets.Dataset.from_text(path, cache_dir=cache)

    def __len__(self):
        return len(self.lines)

    def __getitem__(self, index):
        smiles, *values = self.lines[index]["text"].split(",")
        return encode(smiles), torch.from_numpy(np.array(values, dtype=np.float32))


def make_loader(folder, cured):
    path = folder / "molecules.csv"
    write_table(path)
    dataset = (MoleculeLines if cured else MoleculeTable)(str(path), str(folder / "cache"))
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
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
    with tempfile.TemporaryDirectory() as folder:
        rate = train(make_loader(Path(folder), args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
