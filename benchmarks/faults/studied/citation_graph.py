"""Node ids reach the collator as a list of one-element tensors, taken out and rejoined one by one.

Cure: let an iterable dataset hand over each batch of ids as one slice of the tensor.
Report: dmlc/dgl 2716.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

STEP_S = 0.02
NODES, DEGREE, BATCH = 400_000, 8, 12_000


def make_data(root):
    torch.save(torch.randint(NODES, (NODES, DEGREE), dtype=torch.int32), root / "links.pt")


class Papers(Dataset):
    def __init__(self, ids):
        self.ids = ids

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        return self.ids[index]  # at fault


class PaperGroups(IterableDataset):
    def __init__(self, ids):
        self.ids = ids

    def __iter__(self):
        yield from self.ids[torch.randperm(len(self.ids))].split(BATCH)


class Neighbourhoods:
    def __init__(self, links):
        self.links = links

    def __call__(self, seeds):
        if isinstance(seeds, list):
            seeds = torch.tensor(seeds)  # at fault
        return seeds, self.links[seeds, torch.randint(DEGREE, seeds.shape)]


def make_loader(root, cured):
    torch.set_num_threads(1)
    ids, collate = torch.arange(NODES), Neighbourhoods(torch.load(root / "links.pt"))
    if cured:
        return DataLoader(PaperGroups(ids), batch_size=None, collate_fn=collate)
    return DataLoader(Papers(ids), batch_size=BATCH, shuffle=True, collate_fn=collate)  # at fault


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch[0])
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
