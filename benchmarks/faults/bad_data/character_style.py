"""The number of batches in each aspect-ratio bucket is rounded down, so buckets smaller than a
batch are never used and the others lose their tails: half of each epoch.

Cure: Round up and allow short batches (the second report's cure).
Kind: an epoch that covers only part of the dataset
Line: 56
Report: sorryhyun/anima_lora 87; WalkingMeatAxolotl/AnimaLoraStudio 102.
"""

import argparse
import math
import random
import time
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Sampler

SHAPES = {(12, 12): 38, (10, 14): 23, (14, 10): 15, (8, 16): 7, (16, 8): 7, (8, 18): 6, (18, 8): 5, (6, 20): 7}


@dataclass
class Batch:
    latents: torch.Tensor
    captions: list[str]
    loss_weights: torch.Tensor


class Artwork(Dataset):
    def __init__(self):
        self.shapes = [shape for shape, count in SHAPES.items() for _ in range(count)]
        self.cache = {}

    def __len__(self):
        return len(self.shapes)

    def __getitem__(self, index):
        if index not in self.cache:
            source = torch.Generator().manual_seed(index)
            self.cache[index] = torch.randn(4, *self.shapes[index], generator=source)
        return self.cache[index], f"mychar, pose {index}"


class Buckets(Sampler):
    def __init__(self, shapes, batch_size, cured):
        self.batch_size, self.cured = batch_size, cured
        self.members = defaultdict(list)
        for index, shape in enumerate(shapes):
            self.members[shape].append(index)

    def batches_in(self, size):
        if self.cured:
            return math.ceil(size / self.batch_size)
        return size // self.batch_size

    def __len__(self):
        return sum(self.batches_in(len(members)) for members in self.members.values())

    def __iter__(self):
        batches, step = [], self.batch_size
        for members in self.members.values():
            order = random.sample(members, len(members))
            batches += [order[n * step : (n + 1) * step] for n in range(self.batches_in(len(order)))]
        random.shuffle(batches)
        return iter(batches)


def collate(samples):
    latents, captions = zip(*samples, strict=True)
    return Batch(torch.stack(latents), list(captions), torch.ones(len(samples)))


def noise_loss(model, batch):
    noise = torch.randn_like(batch.latents)
    return ((model(batch.latents + noise) - noise).square().mean((1, 2, 3)) * batch.loss_weights).mean()


def build_loader(cured):
    artwork = Artwork()
    return DataLoader(artwork, batch_sampler=Buckets(artwork.shapes, 8, cured), collate_fn=collate)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Conv2d(4, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 4, 3, padding=1))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for batch in loader:
            loss = noise_loss(model, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
