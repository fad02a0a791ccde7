"""One rank has more batches than the other. It takes two ranks to see this: the manual says how to run them."""

import os
import sys
import time
from datetime import timedelta

import torch.distributed as distributed
from torch.utils.data import DataLoader


def loader(first=0, rows=800):
    return DataLoader(range(first, first + rows), batch_size=8, shuffle=True)


# dltui run -- torchrun --nproc-per-node 2 THIS_FILE [cured]
if __name__ == "__main__":
    distributed.init_process_group("gloo", timeout=timedelta(seconds=30))
    rank = int(os.environ["RANK"])
    train_loader = loader(1000 * rank, 800 if sys.argv[1:] else 800 + 80 * rank)
    for _ in train_loader:
        time.sleep(0.02)
        distributed.barrier()
    time.sleep(5)  # saving the model
    distributed.destroy_process_group()
