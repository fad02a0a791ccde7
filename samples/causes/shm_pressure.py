"""The consumer keeps every batch, and each one holds shared memory."""

import torch
from torch.utils.data import DataLoader


def pictures(indices):
    return torch.ones(len(indices), 3, 128, 128)


def loader(keep_batches=True, step_ms=100.0):
    """Cure: keep_batches=false."""
    kept = []
    for batch in DataLoader(range(4000), batch_size=8, num_workers=1, collate_fn=pictures):
        kept.append(batch if keep_batches else batch.mean())
        yield batch
