"""Neighbour lists of small molecules are built by a voxel search meant for large systems, whose overhead dominates.

Cure: without periodic boundaries, compare all pairs of atoms directly.
Report: Exscientia/physicsml 21.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

MOLECULES = 12_000
CUTOFF = 5.0
BATCH_SIZE = 24
STEP_S = 0.03


def write_conformers(folder):
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 60, MOLECULES)
    bonds = rng.normal(size=(sizes.sum(), 3))
    bonds *= 1.5 / np.linalg.norm(bonds, axis=1, keepdims=True)
    np.savez(
        Path(folder) / "conformers.npz",
        starts=np.concatenate([[0], sizes.cumsum()]),
        positions=bonds.cumsum(axis=0).astype(np.float32),
        elements=rng.choice([1, 6, 7, 8], sizes.sum()),
        energies=rng.normal(size=MOLECULES).astype(np.float32),
    )


def voxel_neighbours(positions):
    voxels = ((positions - positions.min(dim=0).values) / CUTOFF).long() + 1
    shape = voxels.max(dim=0).values + 2
    strides = torch.stack([shape[1] * shape[2], shape[2], torch.tensor(1)])
    homes = (voxels * strides).sum(dim=1)
    occupancy = torch.bincount(homes, minlength=int(shape.prod()))
    order = homes.argsort()
    slots = torch.arange(len(positions)) - (occupancy.cumsum(0) - occupancy)[homes[order]]
    members = torch.full((len(occupancy), int(occupancy.max())), -1)
    members[homes[order], slots] = order
    edges = []
    for shift in itertools.product((-1, 0, 1), repeat=3):  # at fault
        candidates = members[homes + (torch.tensor(shift) * strides).sum()]  # at fault
        senders, columns = (candidates >= 0).nonzero(as_tuple=True)  # at fault
        receivers = candidates[senders, columns]  # at fault
        distances = (positions[senders] - positions[receivers]).norm(dim=1)  # at fault
        close = (distances < CUTOFF) & (senders != receivers)  # at fault
        edges.append(torch.stack([senders[close], receivers[close]]))  # at fault
    return torch.cat(edges, dim=1)


def pairwise_neighbours(positions):
    close = (positions[:, None] - positions[None]).norm(dim=2) < CUTOFF
    return close.fill_diagonal_(False).nonzero().T


class Conformers(Dataset):
    def __init__(self, folder, cured):
        with np.load(Path(folder) / "conformers.npz") as arrays:
            self.starts = arrays["starts"]
            self.positions = torch.from_numpy(arrays["positions"])
            self.elements = torch.from_numpy(arrays["elements"])
            self.energies = torch.from_numpy(arrays["energies"])
        self.neighbours = pairwise_neighbours if cured else voxel_neighbours  # at fault

    def __len__(self):
        return len(self.energies)

    def __getitem__(self, index):
        atoms = slice(self.starts[index], self.starts[index + 1])
        positions = self.positions[atoms]
        edges = self.neighbours(positions)  # at fault
        return self.elements[atoms], positions, edges, self.energies[index]


def join_graphs(graphs):
    elements, positions, edges, energies = zip(*graphs, strict=True)
    offsets = [0, *itertools.accumulate(len(atoms) for atoms in elements[:-1])]
    return {
        "elements": torch.cat(elements),
        "positions": torch.cat(positions),
        "edges": torch.cat([pairs + offset for pairs, offset in zip(edges, offsets, strict=True)], dim=1),
        "energy": torch.stack(energies),
    }


def make_loader(folder, cured):
    dataset = Conformers(folder, cured)
    return DataLoader(
        dataset, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, collate_fn=join_graphs, persistent_workers=True
    )


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            samples += len(batch["energy"])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_conformers(folder)
        rate = train(make_loader(folder, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
