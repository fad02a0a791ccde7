"""Each batch crosses between processes as hundreds of tensors."""

import torch
from torch.utils.data import DataLoader

ROWS = torch.randn(100_000, 8)


def separate(rows):
    return [row.clone() for row in rows]


def loader(stacked=False):
    """Cure: stacked=true."""
    return DataLoader(ROWS, batch_size=128, num_workers=1, collate_fn=torch.stack if stacked else separate)
