"""A short job for comparing.py, which copies it into a project. What is to stay hidden is in a file outside of that."""

import json
import time
from pathlib import Path

import augment_kit
from model import loss_of
from torch.utils.data import DataLoader, Dataset

HIDDEN = json.loads(Path("../hidden.json").read_text())


class Files(Dataset):
    def __init__(self, folder):
        self.paths = sorted(Path(folder).iterdir())

    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        time.sleep(HIDDEN["read_s"])
        return augment_kit.augment(len(self.paths[index % len(self.paths)].read_bytes()))


def train(batch):
    loss_of(batch)
    sum(range(HIDDEN["sums"]))
    time.sleep(HIDDEN["step_s"])


def save_checkpoint():
    time.sleep(HIDDEN["checkpoint_s"])


loader = DataLoader(Files(HIDDEN["data"]), batch_size=8, shuffle=True, num_workers=HIDDEN["workers"])
for step, batch in enumerate(loader, 1):
    train(batch)
    if step % 50 == 0:
        save_checkpoint()
    if step == HIDDEN["steps"]:
        break
