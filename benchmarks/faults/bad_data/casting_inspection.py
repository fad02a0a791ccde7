"""The images are already scaled to between 0 and 1 when the preparation step casts them to uint8,
so every pixel becomes zero.

Cure: Drop the cast.
Kind: constant inputs
Line: 42
Report: InnopolisUni/innofw 96.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2


def write_parts(folder):
    rng = np.random.default_rng(0)
    for number in range(240):
        image = rng.uniform(0.3, 0.8, (24, 24, 3)).astype(np.float32)
        cracked = number % 16 == 0
        if cracked:
            image[rng.integers(24), 4:20] = 0.05
        np.save(folder / f"{int(cracked)}_{number}.npy", image)


class Parts(Dataset):
    def __init__(self, folder, transform, cured):
        self.files = sorted(folder.glob("*.npy"))
        self.transform, self.cured = transform, cured

    def __len__(self):
        return len(self.files)

    def prepare(self, image):
        if self.transform is not None:
            image = image if self.cured else image.astype(np.uint8)
            return self.transform(image)
        return torch.from_numpy(image).permute(2, 0, 1)

    def __getitem__(self, index):
        path = self.files[index]
        return {"images": self.prepare(np.load(path)), "labels": int(path.name[0])}


def build_loader(cured, folder):
    write_parts(folder)
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    return DataLoader(Parts(folder, transform, cured), batch_size=16, shuffle=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    with tempfile.TemporaryDirectory() as folder:
        loader = build_loader(args.cured, Path(folder))
        end, epoch = time.monotonic() + args.seconds, 0
        while time.monotonic() < end:
            for batch in loader:
                loss = nn.functional.cross_entropy(model(batch["images"]), batch["labels"])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            epoch += 1
        print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
