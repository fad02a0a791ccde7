"""A whole recording is read to give a short window of it."""

import tempfile
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

RECORDINGS, LENGTH, WINDOW = 5000, 2_000_000, 256


class Windows(Dataset):
    def __init__(self, read_window):
        self.folder, self.read_window = tempfile.TemporaryDirectory(), read_window
        self.path = Path(self.folder.name, "recordings.raw")
        np.random.default_rng(0).random(LENGTH + RECORDINGS, np.float32).tofile(self.path)

    def __len__(self):
        return RECORDINGS

    def __getitem__(self, index):
        count = WINDOW if self.read_window else LENGTH
        recording = np.fromfile(self.path, np.float32, count, offset=4 * index)
        return recording[:WINDOW].copy()


def loader(read_window=False, step_ms=5.0):
    """Cure: read_window=true."""
    return DataLoader(Windows(read_window), batch_size=16, shuffle=True)
