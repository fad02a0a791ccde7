"""Large float batches go through the one pin thread. It takes a GPU to see this."""

import torch
from torch.utils.data import DataLoader


class Frames:
    def __init__(self, kind):
        self.batch = torch.zeros(64, 3, 448, 448, dtype=kind).share_memory_()

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return self.batch


def loader(uint8=False, step_ms=5.0):
    """Cure: uint8=true."""
    frames = Frames(torch.uint8 if uint8 else torch.float32)
    return DataLoader(frames, batch_size=None, num_workers=2, pin_memory=True)
