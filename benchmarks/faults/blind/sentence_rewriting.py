"""Each sample takes the column first and the row second, which turns the whole Arrow column into Python lists to get
one sentence (datasets has since made columns lazy, so a small class stands for the old behaviour).

Cure: read only the row that is wanted.
Report: huggingface/datasets 6846 (and 7614).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.03
PAIRS = 1_024
TOKENS = 32


def make_data(folder, rng):
    table = pa.table({side: rng.integers(1, 30_000, (PAIRS, TOKENS)).tolist() for side in ("source", "target")})
    with pa.ipc.new_file(str(folder / "pairs.arrow"), table.schema) as writer:
        writer.write_table(table)


class Corpus:
    def __init__(self, path):
        self.table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()

    def __getitem__(self, key):
        if isinstance(key, str):
            return self.table.column(key).to_pylist()  # at fault
        return self.table.slice(key, 1).to_pylist()[0]


class Pairs(Dataset):
    def __init__(self, folder, cured):
        self.corpus = Corpus(folder / "pairs.arrow")
        self.cured = cured

    def __len__(self):
        return PAIRS

    def __getitem__(self, index):
        if self.cured:
            pair = self.corpus[index]
            source, target = pair["source"], pair["target"]
        else:
            source, target = self.corpus["source"][index], self.corpus["target"][index]  # at fault
        return torch.tensor(source), torch.tensor(target)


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
        dataset = Pairs(folder, args.cured)
        loader = DataLoader(dataset, batch_size=16, shuffle=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
