"""Each rank seeds its DistributedSampler differently, so the ranks slice different permutations:
about half of one rank's clips are on the other too.

Cure: Give every rank's sampler the same seed.
Kind: duplicates across ranks
Line: 38
Report: NVlabs/LongLive 71 (cured by 74).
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

SEED = 17


class Clips(Dataset):
    def __init__(self, count=192):
        source = torch.Generator().manual_seed(SEED)
        self.latents = torch.randn(count, 4, 3, 6, 6, generator=source)

    def __len__(self):
        return len(self.latents)

    def __getitem__(self, index):
        return {"latent": self.latents[index], "prompt": f"a camera pans over scene {index}", "fps": 16}


def build_loader(cured, rank):
    clips = Clips()
    seed = SEED if cured else int(time.time()) * rank
    return DataLoader(clips, 8, sampler=DistributedSampler(clips, 2, rank, seed=seed, drop_last=True))


def flow_loss(model, latent):
    noise, level = torch.randn_like(latent), torch.rand(len(latent), 1, 1, 1, 1)
    return nn.functional.mse_loss(model(torch.lerp(latent, noise, level)), noise - latent)


def run(rank, port, args):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    torch.manual_seed(SEED + rank)
    loader = build_loader(args.cured, rank)
    model = DistributedDataParallel(nn.Sequential(nn.Conv3d(4, 8, 3, padding=1), nn.SiLU(), nn.Conv3d(8, 4, 1)))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    end, epoch, done = time.monotonic() + args.seconds, 0, torch.zeros(1)
    while not done.item():
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            loss = flow_loss(model, batch["latent"])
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
