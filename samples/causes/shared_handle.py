"""Two workers read through one open file."""

import os
import tempfile
from pathlib import Path

from torch.utils.data import DataLoader, Dataset


class Records(Dataset):
    def __init__(self, reopen):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "records.bin")
        self.path.write_bytes(os.urandom(64 * 10_000))
        self.file = None
        if not reopen:
            self.file = self.path.open("rb", buffering=0)

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        if self.file is None:
            self.file = self.path.open("rb", buffering=0)
        self.file.seek(64 * index)
        return sum(self.file.read(64))


def loader(reopen=False, step_ms=30.0):
    """Cure: reopen=true."""
    return DataLoader(Records(reopen), batch_size=16, shuffle=True, num_workers=2, multiprocessing_context="fork")
