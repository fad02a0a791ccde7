"""One rank reads slowly. It takes two ranks to see this: the manual says how to run them."""

import os
import sys
import time

import torch.distributed as distributed
from torch.utils.data import DataLoader, Dataset


class Shard(Dataset):
    def __init__(self, slow):
        self.slow = slow

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.02 if self.slow else 0.001)
        return index


def loader(slow=True, step_ms=30.0):
    """The slow rank by itself. Cure: slow=false, or more workers."""
    return DataLoader(Shard(slow), batch_size=8, shuffle=True, num_workers=1)


# dltui run -- torchrun --nproc-per-node 2 THIS_FILE [STEPS]
if __name__ == "__main__":
    distributed.init_process_group("gloo")
    train_loader = loader(slow=os.environ["RANK"] == "1")
    for _ in zip(range(int(sys.argv[1]) if sys.argv[1:] else 1000), train_loader, strict=False):
        time.sleep(0.03)
        distributed.barrier()
    distributed.destroy_process_group()
