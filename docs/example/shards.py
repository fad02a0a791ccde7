"""A job with three shards for four workers, and a slow read now and then. Under torchrun, rank 1 has a slow disk."""

import os
import random
import time

import torch
import torch.distributed as distributed
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

SHARDS = ["a.tar", "b.tar", "c.tar"]
READ_S = 0.04 if os.environ.get("RANK") == "1" else 0.012


class Shards(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        for shard in SHARDS[worker.id :: worker.num_workers]:
            chance = random.Random(shard)
            for record in range(100_000):
                time.sleep(1.2 if (shard, record % 400) == ("b.tar", 399) else READ_S)
                sum(range(60_000))
                yield torch.full((256,), chance.random() + int(os.environ.get("RANK", 0)))


if __name__ == "__main__":
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    train_loader = DataLoader(Shards(), batch_size=8, num_workers=4)
    for _batch in train_loader:
        time.sleep(0.04)
        if distributed.is_initialized():
            distributed.barrier()
