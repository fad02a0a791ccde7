"""Nothing tells the DistributedSampler the epoch, so each rank sees its pairs in one order for
the whole run.

Cure: Call set_epoch before each epoch.
Kind: an order that never changes
Line: 40
Report: lucidrains/DALLE-pytorch 230.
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
from torchvision.transforms import RandomCrop


class CaptionedImages(Dataset):
    def __init__(self, count=192):
        source = torch.Generator().manual_seed(8)
        self.images = torch.rand(count, 3, 20, 20, generator=source)
        self.captions = torch.randint(1, 90, (count, 3, 8), generator=source)
        self.crop = RandomCrop(16)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        choice = torch.randint(3, ()).item()
        return self.captions[index, choice], self.crop(self.images[index])


def build_loader(rank):
    pairs = CaptionedImages()
    sampler = DistributedSampler(pairs, num_replicas=2, rank=rank, shuffle=True)
    return DataLoader(pairs, batch_size=8, sampler=sampler, drop_last=True)


def run(rank, port, args):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    torch.manual_seed(rank)
    loader = build_loader(rank)
    model = DistributedDataParallel(nn.Sequential(nn.EmbeddingBag(90, 24), nn.GELU(), nn.Linear(24, 768)))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    end, epoch, done = time.monotonic() + args.seconds, 0, torch.zeros(1)
    while not done.item():
        if args.cured:
            loader.sampler.set_epoch(epoch)
        for text, images in loader:
            loss = nn.functional.mse_loss(model(text), images.flatten(1))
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
