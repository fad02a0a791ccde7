"""The transforms draw from a RandomState of their own, which the worker hook does not reseed.
Both workers inherit it and draw the same numbers, again in every epoch.

Cure: Reseed the transforms' generator from the worker's seed.
Kind: the same augmentation in every worker
Line: 20
Report: Project-MONAI/MONAI 1068.
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Stochastic:
    R = np.random.RandomState()


class RandomPatch(Stochastic):
    def __call__(self, case):
        window = tuple(slice(start, start + 10) for start in self.R.randint(0, 7, 3))
        return {key: volume[(..., *window)] for key, volume in case.items()}


class RandomIntensity(Stochastic):
    def __call__(self, case):
        gain, offset = self.R.uniform(0.8, 1.2), self.R.uniform(-0.1, 0.1)
        return {**case, "image": case["image"] * gain + offset}


class Cases(Dataset):
    def __init__(self, transforms, count=64):
        rng = np.random.default_rng(6)
        grid = np.indices((16, 16, 16)).transpose(1, 2, 3, 0)
        self.transforms, self.cases = transforms, []
        for _ in range(count):
            organ = np.linalg.norm(grid - rng.uniform(6, 10, 3), axis=-1) < 3
            image = (organ + rng.normal(0, 0.3, organ.shape)).astype(np.float32)
            self.cases.append({"image": image[None], "label": organ.astype(np.int64)})

    def __len__(self):
        return len(self.cases)

    def __getitem__(self, index):
        case = self.cases[index]
        for transform in self.transforms:
            case = transform(case)
        return case


def seed_numpy(worker_id):
    np.random.seed(get_worker_info().seed % 2**32)


def seed_transforms(worker_id):
    Stochastic.R.seed(get_worker_info().seed % 2**32)


def build_loader(cured):
    cases = Cases([RandomPatch(), RandomIntensity()])
    hook = seed_transforms if cured else seed_numpy
    return DataLoader(cases, 4, shuffle=True, num_workers=2, worker_init_fn=hook, multiprocessing_context="fork")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.PReLU(), nn.Conv3d(4, 2, 1))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
