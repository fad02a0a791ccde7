"""Workers start afresh for every short epoch."""

import time

from torch.utils.data import DataLoader


def connect(worker):
    time.sleep(0.5)  # opening a database


def loader(step_ms=30.0):
    """Cure: persistent=true."""
    return DataLoader(range(320), batch_size=16, num_workers=2, worker_init_fn=connect)
