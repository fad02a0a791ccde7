"""The loader shuffles the whole corpus on each rank, and the ranks share one seed, so both train
on the very same batches.

Cure: Split the corpus with a DistributedSampler.
Kind: duplicates across ranks
Line: 41
Report: Shark-NLP/DiffuSeq 37.
"""

import argparse
import os
import socket
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Pairs(Dataset):
    def __init__(self, count=256, length=20):
        source = torch.Generator().manual_seed(1)
        self.ids = torch.randint(2, 200, (count, length), generator=source)
        self.ids[:, length // 2] = 1
        self.table = torch.randn(200, 16, generator=source)

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        ids = self.ids[index]
        return self.table[ids], {"input_ids": ids, "input_mask": (ids == 1).cumsum(0)}


def build_loader(cured, rank):
    corpus = Pairs()
    if cured:
        return DataLoader(corpus, batch_size=16, sampler=DistributedSampler(corpus, 2, rank))
    return DataLoader(corpus, batch_size=16, shuffle=True)


def denoising_loss(model, hidden, cond):
    noisy = hidden + torch.randn_like(hidden) * cond["input_mask"][..., None]
    return nn.functional.mse_loss(model(noisy), hidden)


def begin_epoch(loader, epoch):
    if hasattr(loader.sampler, "set_epoch"):
        loader.sampler.set_epoch(epoch)


def run(rank, port, args):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    torch.manual_seed(102)
    loader = build_loader(args.cured, rank)
    model = DistributedDataParallel(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    end, epoch, done = time.monotonic() + args.seconds, 0, torch.zeros(1)
    while not done.item():
        begin_epoch(loader, epoch)
        for hidden, cond in loader:
            loss = denoising_loss(model, hidden, cond)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
        done.fill_(time.monotonic() > end)
        dist.all_reduce(done)
    print(f"rank {rank}: {epoch} epochs, loss {loss.item():.3f}")
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torch.multiprocessing.spawn(run, args=(port, args), nprocs=2)


if __name__ == "__main__":
    main()
