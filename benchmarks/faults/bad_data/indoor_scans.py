"""Auto-contrast divides by each scan's colour range, which is zero for scans taken without a
camera, so their features become NaN.

Cure: Leave the colours alone when they have no range.
Kind: NaN or infinity
Line: 46
Report: Pointcept/Pointcept 530.
"""

import argparse
import random
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

np.seterr(all="ignore")


def make_rooms(count=96):
    rng = np.random.default_rng(3)
    rooms = []
    for number in range(count):
        coord = rng.uniform(0, 3, (rng.integers(150, 260), 3)).astype(np.float32)
        segment = np.digitize(coord[:, 2], [0.4, 1.2, 2.6])
        color = (rng.uniform(30, 90, coord.shape) + 35 * segment[:, None]).astype(np.float32)
        if number % 8 == 5:
            color[:] = 0
        segment[rng.random(len(coord)) < 0.1] = -1
        rooms.append({"coord": coord, "color": color, "segment": segment})
    return rooms


class AutoContrast:
    def __init__(self, cured, p=0.2):
        self.cured, self.p = cured, p

    def __call__(self, room):
        if random.random() < self.p:
            color = room["color"]
            low, high = color.min(0), color.max(0)
            if self.cured and not (high > low).all():
                return room
            stretched = (color - low) * (255 / (high - low))
            blend = random.random()
            room["color"] = blend * stretched + (1 - blend) * color
        return room


class Jitter:
    def __call__(self, room):
        room["coord"] += np.random.normal(0, 0.005, room["coord"].shape)
        return room


class Rooms(Dataset):
    def __init__(self, rooms, transforms):
        self.rooms, self.transforms = rooms, transforms

    def __len__(self):
        return len(self.rooms)

    def __getitem__(self, index):
        room = {key: value.copy() for key, value in self.rooms[index].items()}
        for transform in self.transforms:
            room = transform(room)
        feat = np.concatenate([room["coord"], room["color"] / 255], axis=1)
        return {"feat": torch.from_numpy(feat), "segment": torch.from_numpy(room["segment"])}


def join_points(rooms):
    batch = {key: torch.cat([room[key] for room in rooms]) for key in rooms[0]}
    batch["offset"] = torch.tensor([len(room["feat"]) for room in rooms]).cumsum(0)
    return batch


def build_loader(cured):
    rooms = Rooms(make_rooms(), [Jitter(), AutoContrast(cured)])
    return DataLoader(rooms, 4, shuffle=True, collate_fn=join_points, num_workers=1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Linear(6, 48), nn.ReLU(), nn.Linear(48, 4))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["feat"]), batch["segment"], ignore_index=-1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
