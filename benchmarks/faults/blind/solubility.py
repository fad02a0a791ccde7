"""Each molecule's graph, with its atom and bond features, is built again in Python in every epoch, though it never
changes.

Cure: build the graphs once and keep them in memory.
Report: chemprop/chemprop 457 (and 697, 903).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.015
MOLECULES = 1_024
ELEMENTS = list(range(1, 101))


def make_data(folder, rng):
    with open(folder / "molecules.jsonl", "w") as file:
        for _ in range(MOLECULES):
            size = int(rng.integers(25, 60))
            atoms = rng.choice([6, 6, 6, 6, 7, 8, 16], size).tolist()
            bonds = [[max(0, atom - 1 - (atom % 5 == 0)), atom, 1 + (atom % 4 == 0)] for atom in range(1, size)]
            file.write(json.dumps({"atoms": atoms, "bonds": bonds, "log_s": rng.normal(-3, 2)}) + "\n")


def encode(value, choices):
    return [float(value == choice) for choice in choices]  # at fault


def describe(molecule):
    orders = [[] for _ in molecule["atoms"]]
    edges, bonds = [], []
    for first, second, order in molecule["bonds"]:
        orders[first].append(order)
        orders[second].append(order)
        edges += [(first, second), (second, first)]
        bonds += [encode(order, range(1, 5))] * 2  # at fault
    atoms = []
    for element, own in zip(molecule["atoms"], orders, strict=True):
        atoms.append(encode(element, ELEMENTS) + encode(len(own), range(6)) + encode(sum(own), range(8)))  # at fault
    return np.array(atoms, np.float32), np.array(bonds, np.float32), np.array(edges)  # at fault


class Molecules(Dataset):
    def __init__(self, folder, cured):
        self.molecules = [json.loads(line) for line in (folder / "molecules.jsonl").read_text().splitlines()]
        self.graphs = [describe(molecule) for molecule in self.molecules] if cured else None

    def __len__(self):
        return len(self.molecules)

    def __getitem__(self, index):
        molecule = self.molecules[index]
        graph = self.graphs[index] if self.graphs else describe(molecule)  # at fault
        return molecule["log_s"], *graph


def collate(samples):
    targets, atoms, bonds, edges = zip(*samples, strict=True)
    offsets = np.cumsum([0] + [len(part) for part in atoms])
    edges = [part + offset for part, offset in zip(edges, offsets[:-1], strict=True)]
    joined = [torch.from_numpy(np.concatenate(parts)) for parts in (atoms, bonds, edges)]
    return torch.tensor(targets), torch.from_numpy(offsets), *joined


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
        dataset = Molecules(folder, args.cured)
        loader = DataLoader(dataset, batch_size=64, shuffle=True, collate_fn=collate)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
